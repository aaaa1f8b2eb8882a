"""What the benchmark measures: its cases, and the peers that stand beside us."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt, model_validator

from gbbench.data.dataset import Dataset
from gbbench.data.folders import tables_in
from gbbench.data.generators import Generator
from gbbench.data.loading import load_dataset
from gbbench.data.splits import rotated_folds
from gbbench.errors import unknown
from gbbench.registry import resolve
from gbbench.settings import Settings
from gbbench.studies.config import Config, validated

FORMAT_VERSION = 3
FOLDS, FEWEST_ROWS_FOR_ONE_DRAW = 5, 20_000


class Entrant(Config):
    """A library at its fastest settings. A case's own parameters override these."""

    library: str
    model: dict[str, Any] = {}
    by_task: dict[str, dict[str, Any]] = {}


class Case(Config):
    name: str
    group: str
    timed: Literal["fit", "predict", "one row", "contributions", "process"] = "fit"
    data: str | dict[str, Any]
    held_out: PositiveInt = 10_000  # rows drawn from a generator; a real table gives a fifth
    missing: float = Field(0, ge=0, lt=1)  # share of a generator's values to blank
    coarse: bool = False  # make flags, counts and categories of most of a generator's columns
    frame: Literal["polars", "pandas"] = "polars"  # for a table that has named columns
    metric: str | dict[str, Any] | None = None
    model: dict[str, Any] = {}
    ours: dict[str, Any] = {}  # parameters for gbbench alone
    leaf_rules: dict[str, float] = {}  # for gbbench, wherever its booster would have "auto"
    peers: list[str] = []
    repeats: PositiveInt | None = None  # a cap, for the longest cases
    relative_to: str | None = None  # another case, whose time ours is also divided by
    # A whole process: the arguments to Python for each contestant.
    commands: dict[str, str] = {}
    setup: str | None = None
    environment: dict[str, str] = {}
    per: PositiveInt = 1  # divides the time, as by a number of trials

    def our_parameters(self) -> dict[str, Any]:
        given = self.model | self.ours
        defaults = resolve("booster", given.get("booster") or Settings.booster).defaults
        return {k: v for k, v in self.leaf_rules.items() if defaults.get(k) == "auto"} | given

    def draws(self) -> list[tuple[Dataset, Dataset]]:
        """Pairs of training and held-out rows. The first is timed, and all are scored.

        One split of a small table says little, so it gets five folds, or five samples.
        """
        is_file = isinstance(self.data, dict) and "path" in self.data
        source = self.data if is_file else resolve("dataset", self.data)
        data, rng = load_dataset(source), np.random.default_rng(0)
        count = FOLDS if len(data.y) < FEWEST_ROWS_FOR_ONE_DRAW else 1
        if not isinstance(source, Generator):
            folds = islice(rotated_folds(data, FOLDS, seed=0), count)
            return [(self._framed(train), self._framed(test)) for train, test in folds]

        def sample(offset: int, **changes: int) -> Dataset:
            return resolve("dataset", source.spec | {"seed": source.seed + offset} | changes).load()

        train, test = (
            self._roughened(data, rng),
            self._roughened(sample(1, rows=self.held_out), rng),
        )
        return [
            (train, test),
            *((self._roughened(sample(1 + k), rng), test) for k in range(1, count)),
        ]

    def _roughened(self, data: Dataset, rng: np.random.Generator) -> Dataset:
        X = data.X
        X = np.where(rng.random(X.shape) < self.missing, np.nan, X) if self.missing else X
        return self._framed(replace(data, X=_coarsened(X) if self.coarse else X))

    def _framed(self, data: Dataset) -> Dataset:
        converts = self.frame == "pandas" and isinstance(data.X, pl.DataFrame)
        return replace(data, X=data.X.to_pandas()) if converts else data


def _coarsened(X: np.ndarray) -> pl.DataFrame:
    """Of every five normal columns: a number, a count, a flag, another number and a category."""
    levels = pl.Series(list("hcjafldbkeig"), dtype=pl.Categorical)  # in no telling order

    def coarse(x: np.ndarray, kind: int) -> np.ndarray | pl.Series:
        steps = np.digitize(x, np.linspace(-1.5, 1.5, len(levels) - 1))
        return [x, steps, x > 0, x, levels.gather(steps)][kind]

    return pl.DataFrame({f"x{j}": coarse(x, j % 5) for j, x in enumerate(X.T)})


class Group(Config):
    shared: dict[str, Any] = {}
    cases: dict[str, dict[str, Any]]


class Bench(Config):
    plugins: list[str] = []  # files beside the config
    leaf_rules: dict[str, float] = {}
    peers: dict[str, Entrant] = {}
    default_peers: list[str] = []
    groups: dict[str, Group]
    folders: dict[str, Any] = {}  # what the cases made from a folder of tables share

    def with_folder(self, folder: Path, target: str | None, frames: Sequence[str]) -> Self:
        """With a group for each kind of frame, that has a case for each of the folder's tables."""
        groups = dict(self.groups)
        for frame in frames:
            title = f"{folder.resolve().name}-{frame}"
            cases = {
                f"{title}/{path.name}": {"data": {"path": str(path), "target": target}}
                for path in tables_in(folder)
            }
            groups[title] = Group(shared=self.folders | {"frame": frame}, cases=cases)
        return self.model_copy(update={"groups": groups})

    @property
    def cases(self) -> list[Case]:
        return [
            validated(
                self._completed(case, group.shared) | {"name": name, "group": title}, Case, name
            )
            for title, group in self.groups.items()
            for name, case in group.cases.items()
        ]

    def _completed(self, case: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
        merged = {
            key: value | case[key]
            for key, value in shared.items()
            if isinstance(value, dict) and isinstance(case.get(key), dict)
        }
        return {"peers": self.default_peers, "leaf_rules": self.leaf_rules} | shared | case | merged

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        cases = self.cases
        names = [case.name for case in cases]
        for case in cases:
            if names.count(case.name) > 1:
                raise ValueError(f"two cases are named {case.name!r}")
            if case.relative_to not in (None, *names):
                raise unknown("case", case.relative_to, names)
            for peer in set(case.peers) - set(self.peers):
                raise unknown("peer", peer, self.peers)
        return self

    def select(self, names: Sequence[str]) -> list[Case]:
        """The cases with these names or in these groups; with no names, all."""
        cases = self.cases
        known = {name for case in cases for name in (case.name, case.group)}
        for name in set(names) - known:
            raise unknown("case or group", name, known)
        return [case for case in cases if not names or {case.name, case.group} & set(names)]

    def fingerprint(self, case: Case, contestant: str) -> str:
        """Changes when an earlier measurement no longer describes this case and contestant."""
        stated = case.model_dump(exclude={"group", "peers", "repeats", "relative_to"})
        parts = (FORMAT_VERSION, stated, self.peers.get(contestant))
        return "v" + hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
