from pathlib import Path
from typing import Annotated

import typer

from gbbench.cli.options import Plugins
from gbbench.cli.study_options import Scheduler, StudyName, Trials, Workers, config_changes


def command(
    config: Annotated[
        Path, typer.Argument(help="A comparison's YAML file, or boosters, peers or my_loss.")
    ] = Path("boosters"),
    name: StudyName = None,
    trials: Trials = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Annotated[Path, typer.Option(help="Where comparisons are kept.")] = Path(
        "results/comparisons"
    ),
    plugin: Plugins = None,
) -> None:
    """Rank methods over datasets, at their defaults and tuned. Only what is new is computed."""
    from gbbench.studies.comparisons import compare

    changes = config_changes(name=name, trials=trials, plugins=plugin)
    result = compare(config, out=out, workers=workers, scheduler=scheduler, **changes)

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from gbbench.report.comparison_report import leaderboard_rows

    for stage, standing in result.standings.items():
        rows = leaderboard_rows(standing)
        table = Table(*rows[0], title=stage.capitalize(), title_justify="left", box=None)
        for row in rows:
            table.add_row(*(Text(str(cell)) for cell in row.values()))
        Console().print("", table)
        print(standing.verdict)
    if failures := result.scores["failure"].count():
        print(f"\n{failures} of {len(result.scores)} results are failures; the report lists them.")
    print(f"\nReport: {out / result.name / 'index.html'}")
