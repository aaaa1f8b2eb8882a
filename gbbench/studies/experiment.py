"""An experiment: a Python file and its config, found, loaded and run a step at a time."""

import hashlib
import inspect
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import polars as pl
import polars.selectors as cs

from gbbench.errors import InputError, unknown
from gbbench.files import bundled
from gbbench.report.reproduction import Conclusion, Judgement
from gbbench.report.style import save_figure
from gbbench.report.tables import write_table
from gbbench.studies.claims import SIZE, Claim, in_words
from gbbench.studies.config import as_yaml, read_yaml, validated
from gbbench.studies.lab import Lab, Setup
from gbbench.workers.plugins import load_plugin

DIGITS = 6  # rules judge the tables as they are written
TIMING_PREFIX = "timing"
CLOCK, MEASURE, EACH_SIZE = "clock", "measure", "measure_each_size"
_NAME = re.compile(r"[\w-]+")
_TAKEN_FOLDERS = ("quick", "sweeps", "comparisons")


class Step(NamedTuple):
    """One call of one of an experiment's functions."""

    function: str
    seed: int
    size: int | None = None


@dataclass(frozen=True)
class SeedTables:
    step: Step
    tables: dict[str, pl.DataFrame]
    fingerprints: set[str]
    rows: dict[str, int]  # for training, by dataset


@dataclass(frozen=True)
class Publication:
    conclusion: Conclusion
    files: dict[str, bytes]  # by name: a worker may be on another machine
    curves: dict[str, dict[int, float]]


def select(names: Sequence[str] = ()) -> list[str]:
    """The named experiments, or all that have a config here or in the package."""
    configs = [
        *bundled("configs").glob("experiments/*.yaml"),
        *Path().glob("configs/experiments/*.yaml"),
    ]
    known = {config.stem for config in configs if _NAME.fullmatch(config.stem)}
    for name in names:
        if name not in known and Path("experiments", f"{name}.py").is_file():
            raise InputError(f"experiments/{name}.py needs configs/experiments/{name}.yaml.")
        if name not in known:
            raise unknown("experiment", name, known)
    return list(dict.fromkeys(names)) or sorted(known)


def _locate(folder: str, file: str) -> Path:
    """A file in the working folder comes before the shipped one."""
    for path in (Path(folder, file), bundled(folder) / file):
        if path.is_file():
            return path
    raise InputError(f"There is no {folder}/{file}.")


@dataclass(frozen=True)
class Experiment:
    """Plain data, so that any worker can run it."""

    name: str
    path: str
    source: bytes
    values: dict[str, Any]
    quick: bool

    @classmethod
    def load(cls, name: str, quick: bool = False) -> "Experiment":
        if name in _TAKEN_FOLDERS:
            raise InputError(f"The name {name!r} belongs to a folder of other results.")
        path = _locate("experiments", f"{name}.py")
        config = _locate("configs", f"experiments/{name}.yaml")
        full = read_yaml(config)
        overrides = full.pop("quick", None) or {}
        if not isinstance(overrides, dict):
            raise InputError(f"In {config}, quick must hold lines of the form `key: value`.")
        source = path.read_bytes()
        module = _run_source(str(path), source)
        if not any(hasattr(module, function) for function in (MEASURE, EACH_SIZE, CLOCK)):
            raise InputError(f"{path} must define measure(lab, settings).")
        kind = getattr(module, "Settings", Setup)
        settings = validated(full, kind, str(config))
        brief = validated(full | overrides, kind, f"the quick settings of {config}")
        if quick:
            settings = brief.model_copy(update={"model": settings.model | brief.model})
        if settings.more_sizes and not hasattr(module, EACH_SIZE):
            raise InputError(f"{config} has more_sizes, but {path} defines no {EACH_SIZE}.")
        for plugin in settings.plugins:
            load_plugin(plugin)
        return cls(name, str(path), source, settings.model_dump(exclude_unset=True), quick)

    @property
    def module(self) -> ModuleType:
        return _run_source(self.path, self.source)

    @property
    def settings(self) -> Setup:
        return getattr(self.module, "Settings", Setup)(**self.values)

    @property
    def description(self) -> list[str]:
        """The title, then the paragraphs of the method."""
        return _paragraphs(self.module, self.settings.model_dump()) or [self.name]

    @property
    def claims(self) -> list[Claim]:
        return [value for value in vars(self.module).values() if isinstance(value, Claim)]

    @property
    def timing_steps(self) -> list[Step]:
        """These run alone."""
        return self._steps(CLOCK, {None: self.settings.timing_seeds})

    @property
    def measuring_steps(self) -> list[Step]:
        """These may run side by side."""
        s = self.settings
        sizes = dict(sorted((s.more_sizes | {s.train_rows: s.seeds}).items()))
        return self._steps(MEASURE, {None: s.seeds}) + self._steps(EACH_SIZE, sizes)

    def _steps(self, function: str, seeds: Mapping[Any, int]) -> list[Step]:
        steps = [Step(function, seed, size) for size in seeds for seed in range(seeds[size])]
        return steps if hasattr(self.module, function) else []

    def run(self, step: Step) -> SeedTables:
        lab = Lab(self.settings, step.seed, step.size)
        getattr(self.module, step.function)(lab, lab.setup)
        for name in lab.records:
            if name.startswith(TIMING_PREFIX) != (step.function == CLOCK):
                raise InputError(
                    f"Rename the table {name!r}: those of clock, and no others, "
                    f"start with {TIMING_PREFIX!r}."
                )
        tables = {name: _stacked(parts) for name, parts in lab.records.items()}
        for table in tables.values() if step.size else ():
            table.insert_column(1, pl.Series(SIZE, [step.size] * len(table), pl.Int64))
        return SeedTables(step, tables, lab.fingerprints, lab.rows)

    def conclude(self, measurements: Sequence[SeedTables]) -> Publication:
        """Join the seeds, judge the claims and draw the figures."""
        tables = joined(measurements)
        figures = self.module.plot(tables) if hasattr(self.module, "plot") else {}
        for name in (*tables, *figures):
            if not _NAME.fullmatch(name):
                raise InputError(f"{name!r} cannot name a file: use letters, digits, _ and -.")
        with tempfile.TemporaryDirectory() as draft:
            for name, table in tables.items():
                write_table(table, Path(draft, f"{name}.csv"))
            for name, drawing in figures.items():
                save_figure(drawing, Path(draft, name))
            files = {path.name: path.read_bytes() for path in sorted(Path(draft).iterdir())}
        files["settings.yaml"] = as_yaml(self.values, flow=None).encode()
        title, *method = self.description
        fingerprints = sorted(set().union(*(each.fingerprints for each in measurements)))
        conclusion = Conclusion(
            name=self.name,
            title=title.rstrip("."),
            method=[*method, *_sizes_in_words(measurements)],
            quick=self.quick,
            seeds=len({step.seed for step in self.measuring_steps or self.timing_steps}),
            data_hash=hashlib.sha256("".join(fingerprints).encode()).hexdigest()[:16],
            judgements=[
                Judgement(
                    id=claim.id,
                    statement=claim.statement,
                    rule=" ".join(_paragraphs(claim.judge, {})),
                    **asdict(claim.judge(tables)),
                )
                for claim in self.claims
            ],
            figures=list(figures),
            tables=[name for name in tables if not name.startswith(TIMING_PREFIX)],
            timing_tables=[name for name in tables if name.startswith(TIMING_PREFIX)],
        )
        return Publication(conclusion, files, dict(_curves(tables)))


def joined(measurements: Sequence[SeedTables]) -> dict[str, pl.DataFrame]:
    parts = defaultdict(list)
    for measurement in measurements:
        for name, table in measurement.tables.items():
            parts[name].append(table)
    tidy = cs.float().cast(pl.Float64).round_sig_figs(DIGITS)
    return {name: _stacked(tables).with_columns(tidy) for name, tables in parts.items()}


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@cache
def _run_source(path: str, source: bytes) -> ModuleType:
    name = f"gbbench_experiment_{hashlib.sha256(source).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    exec(compile(source, path, "exec"), vars(module))
    return module


def _stacked(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tables, how="diagonal_relaxed", rechunk=True)


def _paragraphs(documented: Any, values: Mapping[str, Any]) -> list[str]:
    """A docstring, with each {setting} in it spelt out."""
    text = inspect.cleandoc(documented.__doc__ or "")
    for key, value in flattened(values):
        text = text.replace(f"{{{key}}}", _in_words(value))
    return [" ".join(paragraph.split()) for paragraph in text.split("\n\n") if paragraph]


def _in_words(value: Any) -> str:
    if isinstance(value, list) and value:
        return in_words(map(_in_words, value))
    if isinstance(value, dict):  # a dataset
        return str(value.get("label") or value.get("name") or value.get("path"))
    return f"{value:,.10g}" if isinstance(value, int | float) else str(value)


def _sizes_in_words(measurements: Sequence[SeedTables]) -> Iterator[str]:
    """What really ran at each size: a small table gives what it has, or is left out."""
    sized = [each for each in measurements if each.step.size]
    for size in dict.fromkeys(each.step.size for each in sized):
        ran = [each.rows for each in sized if each.step.size == size and each.rows]
        if not ran:
            yield f"No table gives about {size:,} training rows."
            continue
        names = (name if rows == size else f"{name} ({rows:,})" for name, rows in ran[0].items())
        seeds = f"{len(ran)} seed{'s' * (len(ran) > 1)}"
        yield f"At {size:,} training rows, {seeds}: {in_words(names)}."


def _curves(tables: Mapping[str, pl.DataFrame]) -> Iterator[tuple[str, dict[int, float]]]:
    """Means over seeds. The columns before `round` name a curve; those after it are measured."""
    for name, table in tables.items():
        if "round" not in table.columns:
            continue
        position = table.columns.index("round")
        keys, values = table.columns[1:position], table[:, position + 1 :].select(cs.numeric())
        for levels, part in table.group_by(keys or pl.lit(name), maintain_order=True):
            means = part.group_by("round", maintain_order=True).agg(pl.col(values.columns).mean())
            path = [f"{key} {level}" for key, level in zip(keys, levels, strict=False)]
            for value in values.columns:
                points = means.select("round", value).drop_nulls()
                yield "/".join([value, *path]), dict(points.iter_rows())
