from pathlib import Path
from typing import Annotated

import typer

from gbbench.cli.options import Plugins


def command(
    model: Annotated[Path, typer.Argument(help="A saved model.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .json file for XGBoost, or an .onnx file.")
    ],
    force: Annotated[
        bool, typer.Option("--force", help="Replace FILE even if it is no earlier export.")
    ] = False,
    plugin: Plugins = None,
) -> None:
    """Write a model in XGBoost's format, which shap and Treelite read too, or as ONNX."""
    from gbbench.errors import InputError
    from gbbench.files import replacing
    from gbbench.model.file import load_model
    from gbbench.studies.outputs import check_output

    if (suffix := out.suffix.lower()) not in (".json", ".onnx"):
        raise InputError(f"Cannot tell the format of {out}. Use .json for XGBoost, or .onnx.")
    fitted, _ = load_model(model)
    check_output(out, [model], "a model that gbbench exported", _is_export, force)
    if suffix == ".json":
        from gbbench.model.export.xgboost import xgboost_json

        content = xgboost_json(fitted)
    else:
        from gbbench.model.export.onnx.model import to_onnx

        content = to_onnx(fitted).SerializeToString()
    with replacing(out) as draft:
        draft.write_bytes(content)
    typer.echo(f"Wrote {out}")


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(64)
    return (
        head.startswith(b'{"learner":{"attributes":{"gbbench"') or head[2:11] == b"\x12\x07gbbench"
    )
