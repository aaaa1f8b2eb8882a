import matplotlib
import numpy as np
import polars as pl
import pytest

from gbbench.report.plots import dots, facets, heatmap, lines, scatter
from gbbench.report.style import figure, save_figure

TABLE = pl.DataFrame(
    [
        {"arm": arm, "size": size, "loss": size * scale + seed}
        for arm, scale in (("_a", 1.0), (r"$\nonsense$", 2.0))
        for size in (100, 1, 10)
        for seed in (0, 1, 2)
    ]
)


def test_lines_show_means_in_order_under_their_own_names():
    (axes,) = figure(lines(TABLE, "size", "loss", "arm")).axes
    assert axes.lines[1].get_xydata().tolist() == [[1, 3], [10, 21], [100, 201]]
    assert [text.get_text() for text in axes.get_legend().texts] == ["_a", r"$\nonsense$"]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("size", "loss")


def test_dots_heatmaps_and_facets_show_means():
    panels = facets(TABLE, "arm", dots, "loss", "size")
    first, _, cells = figure(*panels, heatmap(TABLE, "size", "arm", "loss")).axes
    assert first.get_title("left") == "_a"
    assert list(first.lines[0].get_xdata()) == [101, 2, 11]
    assert np.array_equal(cells.images[0].get_array(), [[101, 2, 11], [201, 3, 21]])


def test_files_are_byte_stable_and_ignore_the_callers_style(tmp_path):
    def save(name):
        drawing = figure(scatter(TABLE, "size", "loss", "arm", xscale="log"))
        save_figure(drawing, tmp_path / name)
        return drawing

    assert "10" in [label.get_text() for label in save("a.1").axes[0].get_xticklabels()]
    with matplotlib.rc_context({"font.size": 30}):
        save("b.1")
        assert matplotlib.rcParams["font.size"] == 30
    for kind in ("png", "pdf"):
        assert (tmp_path / f"a.1.{kind}").read_bytes() == (tmp_path / f"b.1.{kind}").read_bytes()


@pytest.mark.filterwarnings("error")
def test_names_in_any_script_are_drawn_without_a_warning(tmp_path, caplog):
    names = ["面積", "가격", "ราคา", "मूल्य", "🏠", "\U00013000"]
    table = pl.DataFrame({"列": names, "値": range(len(names))})
    panels = dots(table, "値", "列", "列", title=names[0]), scatter(table, "値", "列")
    assert save_figure(figure(*panels), tmp_path / "names").stat().st_size
    assert not caplog.records
