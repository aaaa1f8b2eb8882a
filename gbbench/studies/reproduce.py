"""Run experiments, write their results and the report, and log them to MLflow."""

import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gbbench.errors import InputError
from gbbench.report.pages import escaped
from gbbench.report.reproduction import Results
from gbbench.studies.claims import Verdict
from gbbench.studies.experiment import Experiment, Publication, SeedTables, Step, flattened, select
from gbbench.studies.progress import Meter
from gbbench.tracking import Run, Tracker, TrackingError, View
from gbbench.workers.backends import open_executor
from gbbench.workers.executor import Executor, Job

DEFAULT_FOLDER = Path("results")


@dataclass(frozen=True)
class Reproduction:
    report: Path | None  # None if no experiment has ever succeeded in this folder
    failures: dict[str, str]  # the cause, by experiment


def reproduce(
    names: Sequence[str] = (),
    quick: bool = False,
    out: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Reproduction:
    """Run the named experiments, or all. One that fails keeps its earlier results."""
    chosen = select(names)
    results = Results(Path(out or DEFAULT_FOLDER))
    if quick and out is None:
        results = Results(results.folder / "quick")
    while quick and results.has_full_run():
        results = Results(results.folder / "quick")
    results.reserve(chosen)
    runner = _Runner(results, Tracker("reproduce-quick" if quick else "reproduce"), progress)
    runner.load(chosen, quick)
    try:
        runner.run(workers, scheduler)
    finally:  # after Ctrl-C too, the report must match the folders beside it
        report = results.write_report(list(runner.failures))
    return Reproduction(report, runner.failures)


@dataclass
class _Work:
    experiment: Experiment
    measurements: dict[Step, SeedTables] = field(default_factory=dict)
    started: float | None = None

    @property
    def steps(self) -> list[Step]:
        return self.experiment.timing_steps + self.experiment.measuring_steps


class _Runner:
    def __init__(self, results: Results, tracker: Tracker, shown: bool) -> None:
        self.results = results
        self.tracker: Tracker | None = tracker
        self.meter = Meter("Seeds", shown=shown)
        self.work: list[_Work] = []
        self.failures: dict[str, str] = {}

    def load(self, names: Sequence[str], quick: bool) -> None:
        for name in names:
            with self._isolated(name):
                self.work.append(_Work(Experiment.load(name, quick)))

    def run(self, workers: int | None, scheduler: str | None) -> None:
        steps = [(work, step) for work in self.work for step in _steps_or_none(work.experiment)]
        with self.meter:
            self.meter.advance(0, total=sum(len(work.steps) for work in self.work))
            for work in self.work:  # before any worker starts, so that the machine is idle
                with self._isolated(work.experiment.name):
                    self._time(work)
            with open_executor(workers, scheduler, most=max(1, len(steps))) as executor:
                executor.drive(self._job(executor, work, step) for work, step in steps)

    def _time(self, work: _Work) -> None:
        for step in work.experiment.timing_steps:
            if step.seed == 0:
                self.meter.say(f"{work.experiment.name}: timing")
            work.measurements[step] = work.experiment.run(step)
            self.meter.advance(status=work.experiment.name)

    def _job(self, executor: Executor, work: _Work, step: Step | None) -> Job[None]:
        """Take one step. The last to finish concludes the experiment."""
        experiment = work.experiment
        work.started = work.started or time.time()
        with self._isolated(experiment.name):
            if step is not None and experiment.name not in self.failures:
                yield (measuring := executor.submit(experiment.run, step))
                work.measurements[step] = measuring.result()
            if len(work.measurements) == len(work.steps):
                in_order = [work.measurements[each] for each in work.steps]
                yield (concluding := executor.submit(experiment.conclude, in_order))
                self._publish(work, concluding.result())
        self.meter.advance(step is not None, status=experiment.name)

    def _publish(self, work: _Work, result: Publication) -> None:
        conclusion = result.conclusion
        files = self.results.store(conclusion, result.files)
        verdicts = {judgement.id: judgement.verdict for judgement in conclusion.judgements}
        counts = Counter(verdicts.values())
        self.meter.say(f"{conclusion.name}: {', '.join(map(' '.join, verdicts.items()))}")
        self._log(
            Run(
                conclusion.name,
                params=dict(flattened(work.experiment.values)),
                metrics={verdict: counts[verdict] for verdict in Verdict},
                curves=result.curves,
                tags={"data_hash": conclusion.data_hash, **verdicts},
                artifacts=files,
                view=View(list(Verdict), sort_by=Verdict.REFUTED, ascending=False),
                started=work.started or time.time(),
                description=conclusion.description(),
            )
        )

    @contextmanager
    def _isolated(self, name: str) -> Iterator[None]:
        """An error inside fails this experiment and no other."""
        try:
            yield
        except Exception as error:
            if name in self.failures:
                return
            expected = isinstance(error, InputError | OSError)
            cause = str(error) if expected else f"{type(error).__name__}: {error}"
            self.failures[name] = cause
            # Anything else is a fault in code, whose author needs to see where.
            detail = cause if expected else "\n" + "".join(traceback.format_exception(error))
            self.meter.say(f"{name} FAILED: {detail}")
            told = f"The experiment failed: {escaped(cause)}"
            self._log(Run(name, tags={"error": cause}, status="FAILED", description=told))

    def _log(self, run: Run) -> None:
        try:
            if self.tracker:
                self.tracker.log(run)
        except TrackingError as error:
            self.tracker = None
            self.meter.say(f"Warning: {error}\nGoing on without MLflow.")


def _steps_or_none(experiment: Experiment) -> Sequence[Step | None]:
    """An experiment of timings alone still needs one job, to conclude it."""
    return experiment.measuring_steps or [None]
