import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from gbbench.cli.data_options import with_data_options
from gbbench.cli.options import Plugins
from gbbench.cli.study_options import Scheduler, StudyName, Trials, Workers, config_changes
from gbbench.errors import InputError


@with_data_options
def command(
    data_options: dict[str, Any],
    config: Annotated[
        Path | None,
        typer.Argument(help="A sweep's YAML file, or a booster's name for its shipped sweep."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="A file or a built-in table, in place of the config's.")
    ] = None,
    name: StudyName = None,
    trials: Trials = None,
    timeout: Annotated[
        float | None, typer.Option(help="Seconds after which no trial starts.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Annotated[Path, typer.Option(help="Where sweeps are kept.")] = Path("results/sweeps"),
    plugin: Plugins = None,
) -> None:
    """Tune a model with Optuna and log every trial to MLflow. Run it again to resume."""
    from gbbench.studies.sweeps import sweep

    changes = config_changes(name=name, trials=trials, timeout=timeout, plugins=plugin)
    if data:
        from gbbench.data.spec import DataSpec

        changes["dataset"] = DataSpec.of(data, **data_options).model_dump(
            mode="json", exclude_defaults=True
        )
    elif data_options:
        raise InputError(f"--{next(iter(data_options)).replace('_', '-')} goes with --data.")
    elif config is None:
        config = Path("default")
    result = sweep(config, out=out, workers=workers, scheduler=scheduler, **changes)
    gc.freeze()  # or exiting spends half a second on collecting

    failed = result.trials["error"].count()
    untuned = "failed" if result.default_score is None else f"{result.default_score:.5g}"
    print(f"\nBest of {len(result.trials)} trials ({failed} failed): trial {result.best_trial}")
    for key, value in result.best_params.items():
        print(f"  {key}: {f'{value:.4g}' if isinstance(value, float) else value}")
    print(f"{result.metric} in the folds: {result.best_score:.5g}")
    print(f"{result.metric} on the test rows: {result.test_score:.5g} (untuned: {untuned})")
    print(f"Model, tables and report: {result.folder}\nBrowse the runs with: gbbench ui")
