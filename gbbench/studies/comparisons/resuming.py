"""Which of a comparison's stored results still count. None is ever deleted."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import optuna

from gbbench.studies.comparisons.cells import Cell
from gbbench.studies.tuning.journal import Journal
from gbbench.studies.tuning.recheck import checks, first_difference
from gbbench.studies.tuning.search import Search
from gbbench.workers.executor import Executor, Job

_REPORT = ("*.png", "*.pdf", "*.csv", "*.tex", "index.html", "README.md")


class Searches:
    """Each cell's search. When its code changes it goes on in a new journal, with a number."""

    def __init__(self, storage: Any, executor: Executor) -> None:
        self._storage, self._executor = storage, executor
        self._stored = set(optuna.get_all_study_names(storage))
        self._open: dict[str, Search] = {}
        self._shared: dict[Any, Any] = {}  # each dataset and each split travels to a worker once

    def of(self, cell: Cell) -> Search:
        assert cell.sampler is not None
        if (name := self._name(cell)) not in self._open:
            journal = Journal(self._storage, name, cell.sampler.objectives)
            folds = len(cell.problem.splits.folds)
            problem, others = self._problem(cell), cell.problem.test_others
            self._open[name] = Search(cell.sampler, journal, self._executor, problem, folds, others)
        return self._open[name]

    def names(self, cells: Iterable[Cell]) -> dict[str, str]:
        """The journal that stands for each cell."""
        return {cell.name: self._name(cell) for cell in cells}

    def retire_stale(self, cells: Sequence[Cell]) -> list[tuple[Cell, str]]:
        """Start afresh the cells whose results no longer come out, and say why.

        Where no changed code is in sight, one cell answers for a method's others of its task.
        """
        stale: dict[str, tuple[Cell, str]] = {}

        def recheck(cell: Cell) -> Job[None]:
            search = self.of(cell)
            if cause := (yield from first_difference(search, checks(search))):
                stale[cell.key] = cell, cause
            else:
                search.journal.confirm()

        suspects, alike = [], defaultdict(list)
        for cell in (cell for cell in cells if self._name(cell) in self._stored):
            search = self.of(cell)
            metrics = cell.problem.metric, *(metric.spec for metric in cell.metrics.values())
            unseen = search.method.has_plug_ins(*metrics)
            if unseen or not search.journal.is_of_this_version or not search.passed(None):
                suspects.append(cell)
            else:
                alike[cell.method, cell.problem.data.task].append(cell)
        groups = [sorted(group, key=self._cost) for group in alike.values()]
        self._executor.drive(map(recheck, [*suspects, *(group[0] for group in groups)]))
        rest = [cell for first, *others in groups if first.key in stale for cell in others]
        self._executor.drive(map(recheck, rest))
        for cell, _ in stale.values():
            self._stored.add(_journal_name(cell, self._editions(cell) + 1))
            self.of(cell)  # stored now, in case the run is cut short
        return list(stale.values())

    def _cost(self, cell: Cell) -> float:
        outcome = self.of(cell).tested(None)
        return outcome.seconds if outcome else 0.0

    def _editions(self, cell: Cell) -> int:
        return next(n for n in count() if _journal_name(cell, n + 1) not in self._stored)

    def _name(self, cell: Cell) -> str:
        return _journal_name(cell, max(1, self._editions(cell)))

    def _problem(self, cell: Cell) -> Any:
        problem, shared = cell.problem, self._shared
        if cell.dataset not in shared:
            shared[cell.dataset] = self._executor.share(problem.data)
        if (key := (problem.key, repr(problem.metric))) not in shared:
            shared[key] = self._executor.share(replace(problem, data=shared[cell.dataset]))
        return shared[key]


def _journal_name(cell: Cell, edition: int) -> str:
    return f"{cell.name} [{cell.key}]" + f" {edition}" * (edition > 1)


def open_edition(journal: Journal, names: dict[str, str], folder: Path | None) -> Path | None:
    """Once a result is replaced, the comparison gets a new run in MLflow, so that no table holds
    both. Returns where the report of the earlier results is kept, if there was one."""
    known = journal.notes.get("cells")  # format 1 has none, and all of its results are replaced
    kept = None
    if known is None or any(known.get(cell, name) != name for cell, name in names.items()):
        if folder and "key" in journal.notes:
            kept = _keep_report(folder)
        journal.begin_run()
        known = {}
    journal.note("cells", known | names)
    return kept


def _keep_report(folder: Path) -> Path | None:
    if not (files := [file for pattern in _REPORT for file in folder.glob(pattern)]):
        return None
    copy = next(path for n in count(1) if not (path := folder / "earlier" / str(n)).exists())
    copy.mkdir(parents=True)
    for file in files:
        shutil.copy2(file, copy)
    return copy
