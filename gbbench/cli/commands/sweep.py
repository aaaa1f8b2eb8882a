import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from gbbench.cli.data_options import data_source, with_data_options
from gbbench.cli.options import (
    Assignments,
    MetricName,
    Plugins,
    PrunerName,
    SamplerName,
    Scheduler,
    StudyName,
    Threads,
    Trials,
    Workers,
    given,
    parse_settings,
)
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
    settings: Assignments = None,
    name: StudyName = None,
    metric: MetricName = None,
    objective: Annotated[
        list[str] | None,
        typer.Option(help="A metric, n_leaves or seconds. Repeat it for a Pareto front."),
    ] = None,
    sampler: SamplerName = None,
    pruner: PrunerName = None,
    test: Annotated[
        str | None, typer.Option(help="A file of test rows, in place of a share of the data.")
    ] = None,
    fold_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="It names each row's fold.")
    ] = None,
    trials: Trials = None,
    timeout: Annotated[
        float | None, typer.Option(help="Seconds after which no trial starts.")
    ] = None,
    workers: Workers = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    out: Annotated[Path, typer.Option(help="Where sweeps are kept.")] = Path("results/sweeps"),
    plugin: Plugins = None,
) -> None:
    """Tune a model with Optuna and log every trial to MLflow. Run it again to resume."""
    from gbbench.studies.sweeps import sweep

    if settings and (config or not data):
        raise InputError("--set goes with --data and no config. A config has the key `model`.")
    dataset, model = data_source(data, data_options), parse_settings(settings)
    config = config or (None if dataset else Path("default"))
    changes = given(dataset=dataset, model=model, name=name, metric=metric, plugins=plugin)
    changes |= given(trials=trials, timeout=timeout, sampler=sampler, pruner=pruner)
    changes |= given(objectives=objective, test=test, fold_column=fold_column)
    if objective and not metric:
        changes["metric"] = None  # the first of them, and not the config's
    result = sweep(
        config, out=out, workers=workers, threads=threads, scheduler=scheduler, **changes
    )
    gc.freeze()  # or exiting spends half a second on collecting

    failed = result.trials["error"].count()
    untuned = "failed" if result.default_score is None else f"{result.default_score:.5g}"
    pruned = len(result.trials.filter(state="PRUNED"))
    ended = f"{pruned} pruned, " * bool(pruned) + f"{failed} failed"
    rivals = {"auto": result.auto_score, "a constant": result.constant_score}
    others = "".join(f", {who}: {score:.5g}" for who, score in rivals.items() if score is not None)
    print(f"\nBest of {len(result.trials)} trials ({ended}): trial {result.best_trial}")
    for key, value in result.best_params.items():
        print(f"  {key}: {f'{value:.4g}' if isinstance(value, float) else value}")
    print(f"{result.metric} in the folds: {result.best_score:.5g}")
    print(f"{result.metric} on the test rows: {result.test_score:.5g} (untuned: {untuned}{others})")
    if "pareto" in result.trials.columns:
        print(f"On the Pareto front: trials {', '.join(map(str, result.pareto['trial']))}")
    print(f"Model, tables and report: {result.folder}")
