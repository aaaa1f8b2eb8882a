from typing import Annotated, Any

import typer

from gbbench.cli.data_options import data_source, with_data_options
from gbbench.cli.options import Plugins, given
from gbbench.errors import InputError


@with_data_options
def command(
    data_options: dict[str, Any],
    source: Annotated[str, typer.Argument(help="A sweep's name or folder, or an MLflow run id.")],
    trial: Annotated[int | None, typer.Argument(help="The trial's number in the sweep.")] = None,
    data: Annotated[str | None, typer.Option(help="The sweep's data, if it is not found.")] = None,
    plugin: Plugins = None,
) -> None:
    """Run one trial of a sweep again, and check its score against the record."""
    from gbbench.studies.sweeps.replay import replay

    again = replay(source, trial, **given(dataset=data_source(data, data_options), plugins=plugin))
    outcome = again.outcome
    for key, value in again.parameters.items():
        print(f"{key}: {value}")
    if outcome.error:
        raise InputError(f"The trial fails:\n{outcome.trace}")
    print(f"{again.metric}: {outcome.score!r}")
    if again.when_pruned and not again.matches:
        then, now = again.when_pruned
        raise InputError(f"At the round where it was pruned it scores {now}, but scored {then}.")
    if again.recorded_scores and not again.matches:
        raise InputError(
            f"The folds score {outcome.scores} under gbbench {outcome.code_version}, but scored "
            f"{again.recorded_scores} under {again.recorded_version}."
        )
    subject = "The round where it was pruned" if again.when_pruned else "Every recorded fold"
    same = f"{subject} has the same score, to within rounding."
    print(same if again.matches else "It had failed before.")
