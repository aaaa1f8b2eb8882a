"""The Python side of the grower: it owns one thread's arrays and turns settings into rules."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numba import config

from gbbench.errors import InputError
from gbbench.settings import Settings
from gbbench.threads import ROWS_TO_SHARE
from gbbench.trees import work as codes
from gbbench.trees.constraints import Constraints
from gbbench.trees.criteria import Criterion
from gbbench.trees.grower import grow
from gbbench.trees.machine import CALLBACK
from gbbench.trees.predict import find_leaves
from gbbench.trees.sampling import list_rows, mix, sample_features
from gbbench.trees.team import BOARD_SIZE, Crew
from gbbench.trees.tree import NODE, Tree
from gbbench.trees.work import BRANCH, GRADIENT, RULES, WEIGHT, Work

MAX_ROWS = 2**30 - 1
# In steps of a histogram. Below this, waking a helper costs more than it saves.
_LEAST_WORK_TO_SHARE = 100_000
_ALL_ROWS, _ONE_OUTPUT = np.zeros(0, bool), np.zeros(0, np.uint16)
_NO_VALUES = np.zeros((0, 1))


class Table:
    """Training features as one splitter prepared them. Fits and threads share it, read-only."""

    routing: Any  # the same rows, as `find_leaves` takes them
    most_groups: int  # the most distinct keys that one feature has
    cost = 0  # of one pass over it, in histogram steps
    compiled = True

    def state(self, rules: Any, slots: int) -> tuple[Any, int]:
        """A splitter for the grower, with scratch of its own, and how many slots it has."""
        raise NotImplementedError

    def for_tree(self, weights: np.ndarray) -> "Table":
        """The table for a tree whose rows have these Hessians."""
        return self


class Target(NamedTuple):
    """What one tree is grown on."""

    statistics: np.ndarray  # rows x (gradient, weight)
    scale: Any = None  # (sum of |gradient|, sum of weight); without it all sums are float64
    unit_weights: bool = False
    outputs: np.ndarray | None = None  # the output of each row's gradient, if there are several
    sampled: np.ndarray | None = None


class Workshop:
    def __init__(
        self,
        table: Table,
        settings: Settings,
        constraints: Constraints,
        criterion: Criterion,
        n_outputs: int,
        threads: int,
        classic: bool,
    ) -> None:
        n_rows, n_features = table.routing.shape
        if n_rows > MAX_ROWS:
            raise InputError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        self._source, self._settings, self._criterion = table, settings, criterion
        shares = table.compiled and not config.DISABLE_JIT and criterion.code != codes.PLUG_IN
        self._threads = threads if shares and table.cost >= _LEAST_WORK_TO_SHARE else 1
        self._failure: BaseException | None = None
        self._rules = rules = _rules(settings, constraints, n_rows, criterion)
        rules["n_outputs"], rules["threads"], rules["classic"] = n_outputs, self._threads, classic
        if criterion.code == codes.PLUG_IN:  # a cycle, which keeps the arrays until it is collected
            self._callback = CALLBACK(self._score_in_python)
            rules["callback"] = ctypes.cast(self._callback, ctypes.c_void_p).value
        n_leaves = int(rules["max_leaves"][0])
        # Depth first, only the larger children of the nodes on one path wait with a histogram.
        waiting = n_rows.bit_length() if rules["order"] == codes.DEPTH_FIRST else n_leaves
        self._slots = min(waiting, n_leaves) + 3
        self._table: Any = None
        self._mode: Any = None
        self._work = Work(
            rules=rules,
            features=constraints.features.copy(),
            branches=np.empty(2 * n_leaves, BRANCH),
            nodes=np.zeros(2 * n_leaves, NODE),
            categories=np.empty(4096, np.uint32),
            statistics=np.empty((0, 2)),
            outputs=_ONE_OUTPUT,
            rows=np.empty(n_rows, np.uint32),
            spare_rows=np.empty(n_rows, np.uint32),
            in_tree=np.empty(n_features, np.int32),
            chosen=np.empty(n_features, np.int32),
            interactions=constraints.interactions,
            queue=np.empty(2 * n_leaves, np.int32),
            free_slots=np.empty(0, np.int32),
            board=np.zeros(BOARD_SIZE, np.int64),
            sums=np.empty((self._threads, GRADIENT + n_outputs + 1, 0)),
            keys=np.empty((self._threads, 0), np.int64),
            levels=np.empty(constraints.features["n_levels"].sum(), np.uint32),
        )
        self._crew = Crew(self._threads, self._work.board)
        self._node_bytes = self._work.nodes.view(np.uint8).data

    def _use(self, table: Table) -> Work:
        self._table, work = table, self._work
        self._state, n_slots = table.state(self._rules[0], self._slots)
        # Ordering a category's levels takes three times their room.
        groups = max(table.most_groups, 3 * int(work.features["n_levels"].max())) // 8 * 8 + 24
        return self._change(
            free_slots=np.empty(n_slots, np.int32),
            sums=np.empty((*work.sums.shape[:2], groups)),
            keys=np.empty((self._threads, groups), np.int64),
        )

    def _change(self, **arrays: np.ndarray) -> Work:
        self._crew.dismiss()  # they hold the old ones
        self._work = self._work._replace(**arrays)
        return self._work

    def grow(self, target: Target, key: int) -> Tree:
        """A tree's splits. Its leaves have no values yet."""
        settings, rules, work = self._settings, self._rules, self._work
        outputs = _ONE_OUTPUT if target.outputs is None else target.outputs
        if work.statistics is not target.statistics or work.outputs is not outputs:
            work = self._change(statistics=target.statistics, outputs=outputs)
        weights = target.statistics[:, 1]
        rules["seed"] = key
        direct = target.scale is None or self._criterion.code != codes.SQUARES
        # Where weights count the rows, a floor on weight saves counting them.
        fewest = settings.min_samples_leaf
        floor = max(settings.min_child_weight, fewest if target.unit_weights else 0)
        if (mode := (direct, floor, 1 if target.unit_weights else fewest)) != self._mode:
            rules["direct"], rules["min_weight"], rules["min_rows"] = self._mode = mode
            self._table = None
        scale = (0.0, weights.sum()) if target.scale is None else target.scale
        rules["gradient_sum"], rules["weight_sum"] = scale
        share = settings.colsample_bytree
        if share < 1 or not rules["n_features"][0]:
            n = sample_features(rules, work.features, share, int(mix(key, -2)), work.in_tree)
            rules["n_features"] = n
            work.in_tree[:n].sort()
        if (table := self._source.for_tree(weights)) is not self._table:
            work = self._use(table)
        while True:
            sampled = _ALL_ROWS if target.sampled is None else target.sampled
            rules["n_rows"] = list_rows(sampled, work.rows)
            n_nodes = self._run(work)
            n_words = int(rules["n_category_words"][0])
            if n_words <= len(work.categories):
                break
            work = self._change(categories=np.empty(2 * n_words, np.uint32))
        # Copying the records as bytes is several times quicker than field by field.
        nodes = np.frombuffer(bytearray(self._node_bytes[: n_nodes * NODE.itemsize]), NODE)
        return Tree(nodes, work.categories[:n_words].copy(), _NO_VALUES)

    def leaves(self, tree: Tree, out: np.ndarray | None = None) -> np.ndarray:
        """Every training row's leaf in the tree just grown. Without `out`, valid until the next."""
        out = self._work.spare_rows if out is None else out
        return find_leaves(tree, self._table.routing, self._threads, out)

    def _run(self, work: Work) -> int:
        if not self._table.compiled:
            with np.errstate(all="ignore"):
                n_nodes = getattr(grow, "py_func", grow)(self._state, work, 0)
        else:
            self._crew.call(grow, self._state, work)
            n_nodes = grow(self._state, work, 0)
            if len(work.rows) > ROWS_TO_SHARE:  # the cores are needed for the gradients
                self._crew.dismiss()
        if self._failure is not None:
            raise self._failure
        return n_nodes

    def _score_in_python(self, worker: int, m: int, missing_left: int) -> None:
        """A plug-in criterion's gains. The kernel that calls this cannot pass an error on."""
        sums, score = self._work.sums[worker, :, :m], self._criterion.score
        sums[-1] = 0
        if self._failure is not None:
            return
        try:
            left = sums[:-1] if missing_left else sums[:-1] - sums[:-1, :1]
            whole = sums[:-1, -1:]
            parts = np.concatenate([left, whole - left, whole], axis=1)
            with np.errstate(all="ignore"):
                scores = np.sum([score(G, parts[WEIGHT]) for G in parts[GRADIENT:]], axis=0)
                if np.shape(scores) != parts[WEIGHT].shape or not np.isfinite(scores[-1]):
                    label = self._criterion.label
                    raise InputError(f"The criterion {label} must give one finite score a node.")
                gains = scores[:m] + scores[m:-1] - scores[-1] - 1e-13 * abs(scores[-1])
                sums[-1] = np.where(np.isfinite(gains), gains, 0)
        except BaseException as error:
            self._failure = error


def _rules(
    settings: Settings, constraints: Constraints, n_rows: int, criterion: Criterion
) -> np.ndarray:
    rules = np.zeros(1, RULES)
    depth = min(settings.max_depth or n_rows, n_rows)
    possible = min(n_rows, 2 ** min(depth, 31))
    limited = 0 < settings.max_leaves < possible
    order = codes.BEST_FIRST if settings.grow_policy == "lossguide" else codes.BREADTH_FIRST
    n_features = len(constraints.features)
    node_share = settings.colsample_bynode
    for field, value in {
        "reg_lambda": settings.reg_lambda,
        "reg_alpha": settings.reg_alpha,
        "gamma": settings.gamma,
        "max_depth": depth,
        "max_leaves": settings.max_leaves if limited else possible,
        "order": order if limited else codes.DEPTH_FIRST,  # unlimited, the order changes nothing
        "post_prune": settings.prune == "post",
        "bounded": settings.reg_alpha > 0 or constraints.monotone,
        "weighted_features": settings.feature_weights is not None,
        "level_share": settings.colsample_bylevel,
        "node_share": n_features**-0.5 if node_share == "sqrt" else node_share,
        "criterion": criterion.code,
    }.items():
        rules[field] = value
    return rules
