from pathlib import Path
from typing import Annotated, Any

import typer

from gbbench.cli.data_options import data_sources, with_data_options
from gbbench.cli.options import (
    Plugins,
    PrunerName,
    SamplerName,
    Scheduler,
    StudyName,
    Trials,
    Workers,
    given,
)


@with_data_options
def command(
    data_options: dict[str, Any],
    config: Annotated[
        Path | None,
        typer.Argument(help="A comparison's YAML file, or boosters, peers or my_loss."),
    ] = None,
    loss: Annotated[
        list[str] | None, typer.Option(help="Compare these losses. Repeat for each.")
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(help="On these files, folders or built-in tables. Repeat for each."),
    ] = None,
    name: StudyName = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(help="In place of the config's. Repeat for several: the first selects."),
    ] = None,
    trials: Trials = None,
    cpu_seconds: Annotated[
        float | None, typer.Option(help="Tune each method for so long on each split.")
    ] = None,
    sampler: SamplerName = None,
    pruner: PrunerName = None,
    workers: Workers = None,
    threads: Annotated[int, typer.Option(min=1, help="Threads for each fit.")] = 1,
    scheduler: Scheduler = None,
    out: Annotated[Path, typer.Option(help="Where comparisons are kept.")] = Path(
        "results/comparisons"
    ),
    plugin: Plugins = None,
) -> None:
    """Rank methods over datasets, at their defaults and tuned. Only what is new is computed."""
    from gbbench.studies.comparisons import compare
    from gbbench.studies.tuning.settings import dataset_name, name_from

    config = config or (None if loss else Path("boosters"))
    methods = {name_from(each): {"model": {"loss": each}} for each in loss or ()}
    datasets = data_sources(data or [], data_options)
    if methods or datasets:  # a report of its own, so that the config's is kept
        subjects = list(methods) or [name_from(str(config))]
        name = name or name_from("-".join([*subjects, *map(dataset_name, datasets)]))
    changes = given(name=name, methods=methods, datasets=datasets, metric=metric, trials=trials)
    changes |= given(plugins=plugin, cpu_seconds=cpu_seconds, sampler=sampler, pruner=pruner)
    if cpu_seconds and trials is None:
        changes["trials"] = None  # the time replaces the config's number
    result = compare(
        config, out=out, workers=workers, threads=threads, scheduler=scheduler, **changes
    )

    from gbbench.report.comparison_report import (
        STAGES,
        change_rows,
        leaderboard_rows,
        unranked_rows,
    )
    from gbbench.report.comparison_statistics import INAPPLICABLE, SELECTS

    main = result.scores.filter(SELECTS)
    for stage, standing in result.standings.items():
        _print_table(STAGES[stage], leaderboard_rows(standing))
        print(standing.verdict)
    for other in (name for name in result.by_metric if name not in main["metric"]):
        standing = result.by_metric[other][stage]
        _print_table(f"{STAGES[stage]}, in {other}", leaderboard_rows(standing))
        print(standing.verdict)
    if unranked := unranked_rows(result.scores):
        _print_table("Not ranked", unranked)
    if changed := change_rows(result.per_dataset, main, stage, "{} significant".format):
        _print_table(f"{STAGES[stage]}: error against {result.scores['method'][0]}", changed)
    if failures := main.filter(~INAPPLICABLE)["failure"].count():
        print(f"\n{failures} of {len(main)} results are failures; the report lists them.")
    print(f"\nReport: {out / result.name / 'index.html'}")


def _print_table(title: str, rows: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*rows[0], box=None)
    for row in rows:
        table.add_row(*map(str, row.values()))
    Console(markup=False, emoji=False, highlight=False).print(f"\n{title}", table)
