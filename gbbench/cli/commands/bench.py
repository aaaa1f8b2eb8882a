from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gbbench.cli.options import Plugins


class Frame(StrEnum):
    pandas = "pandas"
    polars = "polars"


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="Cases, groups or folders of tables. Default: all the groups.", show_default=False
        ),
    ] = None,
    threads: Annotated[
        list[int] | None, typer.Option(min=1, help="May be repeated. Default: 1 and 2.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Timings behind each median.")] = 3,
    peers: Annotated[
        str | None,
        typer.Option(help="Time only these, with commas between, or `none` for gbbench alone."),
    ] = None,
    out: Annotated[Path, typer.Option(help="Folder for the tables.")] = Path("results/bench"),
    config: Annotated[Path | None, typer.Option(help="Your own file of cases.")] = None,
    target: Annotated[
        str | None, typer.Option(help="The column to predict in a folder's tables.")
    ] = None,
    frame: Annotated[
        list[Frame] | None,
        typer.Option(help="What a folder's tables are given as. May be repeated. Default: pandas."),
    ] = None,
    show: Annotated[bool, typer.Option("--list", help="Name the groups and cases.")] = False,
    plugin: Plugins = None,
) -> None:
    """Time fits and predictions beside XGBoost, LightGBM, CatBoost and scikit-learn."""
    from gbbench.errors import InputError
    from gbbench.files import bundled
    from gbbench.studies.bench.cases import Bench
    from gbbench.studies.bench.runner import Runner
    from gbbench.studies.bench.summary import headlines, one_line
    from gbbench.studies.config import read_config
    from gbbench.threads import CORES

    config = config or bundled("configs") / "bench.yaml"
    bench = read_config(config, Bench)
    plugins = [*bench.plugins, *(str(path.resolve()) for path in plugin or [])]
    bench = bench.model_copy(update={"plugins": plugins})
    known = {name for case in bench.cases for name in (case.name, case.group)}
    folders, built_in = [name for name in names or [] if Path(name).is_dir()], bench.groups
    for name in known.intersection(folders):
        raise InputError(
            f"{name!r} names both built-in cases and a folder. Write {name}/ for the folder, or "
            "run the built-in ones from elsewhere."
        )
    for folder in folders:
        bench = bench.with_folder(
            Path(folder), target, [each.value for each in frame or [Frame.pandas]]
        )
    if show:
        for title, group in bench.groups.items():
            typer.echo(f"{title}: {' '.join(group.cases)}")
        return
    added = bench.groups.keys() - built_in.keys()
    cases = bench.select([*(name for name in names or [] if name not in folders), *added])
    chosen = None if peers is None else [name for name in peers.split(",") if name != "none"]
    runner = Runner(bench, config.parent, out, repeats, chosen)
    for row in runner.run(cases, sorted(set(threads or [1, min(2, CORES)]))):
        typer.echo(one_line(row))
    for line in headlines(runner.summary()):
        typer.echo(line)
    typer.echo(f"Tables: {out / 'bench.md'}")
    for each in runner.failures:
        typer.echo(f"{each.contestant} failed on {each.case}: {each.failed}", err=True)
    raise typer.Exit(1 if runner.failures else 0)
