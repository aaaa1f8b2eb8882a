"""Runs the cases one contestant at a time, and saves after each."""

import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib

from gbbench.errors import InputError, unknown
from gbbench.peers import PEERS, Unsupported
from gbbench.studies.bench.cases import Bench, Case
from gbbench.studies.bench.processes import time_process
from gbbench.studies.bench.results import (
    Measurement,
    fastest_peers,
    medians,
    read_measurements,
    write_measurements,
)
from gbbench.studies.bench.summary import Row, describe_machine, summarise, write_summary
from gbbench.studies.bench.timing import Sample, time_model
from gbbench.studies.models import OURS
from gbbench.threads import CORES
from gbbench.workers.plugins import load_plugin


class Runner:
    """Measurements already in `out` are kept while their case and the machine are unchanged."""

    def __init__(
        self, bench: Bench, home: Path, out: Path, repeats: int, peers: Sequence[str] | None = None
    ) -> None:
        self.bench, self.home, self.out, self.repeats = bench, home.resolve(), out, repeats
        self.cases = {case.name: case for case in bench.cases}
        known = {*bench.peers, *(name for case in self.cases.values() for name in case.commands)}
        for name in set(peers or ()) - known:
            raise unknown("peer", name, known - {OURS})
        self.chosen = known if peers is None else set(peers)
        self.plugins = [self.home / plugin for plugin in bench.plugins]
        for plugin in self.plugins:
            load_plugin(plugin)
        self.machine = describe_machine()
        self.kept = {
            (each.case, each.threads, each.contestant): each
            for each in read_measurements(out / "measurements.csv")
            if each.machine == self.machine
            and each.case in self.cases
            and each.fingerprint == bench.fingerprint(self.cases[each.case], each.contestant)
        }
        self.failures: list[Measurement] = []
        self._scores: dict[tuple[str, str], float | None] = {}  # by case and contestant
        self._workers: dict[str, ProcessPoolExecutor] = {}

    def run(self, cases: Sequence[Case], threads: Sequence[int]) -> Iterator[Row]:
        """Yield the summary of each case and thread count as it is saved."""
        if max(threads) > CORES:
            raise InputError(f"Cannot time {max(threads)} threads on {CORES} cores.")
        for name in self.chosen & {peer for case in cases for peer in case.peers}:
            if (library := self.bench.peers[name].library) not in PEERS:
                raise unknown("library", library, PEERS)
            PEERS[library].require()
        self.out.mkdir(parents=True, exist_ok=True)
        try:
            with TemporaryDirectory() as folder:
                data = Path(folder, "rows")
                for case in cases:
                    joblib.dump(case.draws(), data)
                    for count in [max(threads)] if case.timed == "process" else threads:
                        self._contest(case, count, data)
                        rows = self._save()
                        yield from (
                            row
                            for row in rows
                            if (row["case"], row["threads"]) == (case.name, count)
                        )
        finally:
            for worker in self._workers.values():
                worker.shutdown(cancel_futures=True)

    def summary(self) -> list[Row]:
        return summarise(list(self.cases.values()), list(self.kept.values()))

    def _save(self) -> list[Row]:
        rows, measurements = self.summary(), list(self.kept.values())
        write_measurements(measurements, self.out / "measurements.csv")
        write_summary(rows, measurements, self.machine, self.out)
        return rows

    def _contest(self, case: Case, threads: int, data: Path) -> None:
        """Everyone runs once; only we and whichever peer leads are repeated."""
        repeats = min(self.repeats, case.repeats or self.repeats)
        peers = [name for name in case.commands or case.peers if name != OURS]
        samples: dict[str, list[Sample]] = {name: [] for name in peers if name in self.chosen}

        def measure(name: str, count: int) -> None:
            facts: dict[str, Any]
            try:
                earlier = samples.setdefault(name, [])
                earlier += self._sample(case, name, threads, data, count)
                facts = medians(earlier)
            except Unsupported as reason:
                facts = {"refused": str(reason)}
            except Exception as error:
                first_line = str(error).partition("\n")[0]
                facts = {"failed": f"{type(error).__name__}: {first_line}"}
            stamp = self.bench.fingerprint(case, name)
            result = Measurement(case.name, threads, name, stamp, self.machine, **facts)
            self.kept[case.name, threads, name] = result
            if result.failed:
                self.failures.append(result)

        first_pass = list(samples)
        measure(OURS, repeats)
        for name in first_pass:
            measure(name, 1)
        while True:
            field = [each for key, each in self.kept.items() if key[:2] == (case.name, threads)]
            leaders = [each for each in fastest_peers(field) or () if each.contestant in samples]
            short = [each for each in leaders if each.repeats < repeats]
            if not short:
                return
            measure(short[0].contestant, repeats - short[0].repeats)

    def _sample(self, case: Case, name: str, threads: int, data: Path, count: int) -> list[Sample]:
        if case.timed == "process":
            return [time_process(case, name, threads, data, self.home) for _ in range(count)]
        if name not in self._workers:
            # On Ctrl-C a worker ends at once, even inside a library's own loop.
            self._workers[name] = ProcessPoolExecutor(
                1, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL)
            )
        job = (case, self.bench.peers.get(name), threads, data, self.plugins, count)
        known_score = self._scores.get((case.name, name))
        try:
            samples = self._workers[name].submit(time_model, *job, known_score).result()
        except BrokenExecutor:
            del self._workers[name]
            raise
        self._scores[case.name, name] = samples[0].score
        return samples
