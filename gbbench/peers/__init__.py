"""XGBoost, LightGBM, CatBoost, scikit-learn and chimeraboost behind our estimators' face."""

from typing import TYPE_CHECKING, Any

from gbbench.data.dataset import Task
from gbbench.errors import unknown
from gbbench.peers.base import Peer
from gbbench.peers.catboost import CatBoost
from gbbench.peers.chimeraboost import ChimeraBoost
from gbbench.peers.lightgbm import LightGBM
from gbbench.peers.settings import Unsupported
from gbbench.peers.sklearn import ScikitLearn
from gbbench.peers.xgboost import XGBoost

if TYPE_CHECKING:
    from gbbench.peers.estimator import Prototype

__all__ = ["PEERS", "Peer", "Unsupported", "make_peer"]

PEERS: dict[str, type[Peer]] = {
    peer.module: peer for peer in (XGBoost, LightGBM, CatBoost, ScikitLearn, ChimeraBoost)
}


def make_peer(name: "str | Prototype", task: Task, **parameters: Any) -> Peer:
    """Another library's model, set up with our parameter names.

    What is not set stays at that library's default. `native={...}`, or a dotted key such as
    `native.extra_trees`, hands the library one of its own options untouched. The `Prototype` of
    an estimator takes that estimator's names.
    """
    if not isinstance(name, str):
        from gbbench.peers.estimator import Estimator  # it loads much of scikit-learn

        peer: Peer = Estimator(task, name)
    elif name in PEERS:
        peer = PEERS[name](task)
    else:
        raise unknown("peer", name, PEERS)
    peer.set_params(**parameters)
    peer.check_parameters()
    return peer
