"""Result tables as CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from gbbench.files import replacing


def write_table(table: pl.DataFrame, path: Path) -> Path:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading quote."""
    text = cs.string()
    is_formula = text.str.contains(r"^[=+\-@\t\r]") & text.cast(pl.Float64, strict=False).is_null()
    safe = table.with_columns(
        pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text).name.keep()
    )
    with replacing(path) as draft:
        safe.write_csv(draft)
    return path
