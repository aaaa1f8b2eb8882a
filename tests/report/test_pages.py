import base64
import html
import re

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from gbbench.report.pages import Page, anchor, link
from gbbench.report.tables import write_table

WORDS = st.sampled_from(
    [*"\\`*_[]()<>|&#~!-+.1aé ", "<b>", "&amp;", "![a](b)", "\n", "12. ", "---"]
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(WORDS, max_size=8).map("".join).filter(str.strip))
def test_users_text_stays_text(text):
    page = Page("title")
    page.heading(text)
    page.text(text)
    page.table([{"column": text}])
    shown = re.findall(r"<(?:h2[^>]*|p|td)>([^<]*)</(?:h2|p|td)>", page.html())
    assert [html.unescape(part) for part in shown] == [" ".join(text.split())] * 3


def test_both_forms_are_written_and_links_reach_headings(tmp_path):
    page = Page("<Title>")
    page.text("See", link("max_depth", f"#{anchor('Depth, and max_depth')}"))
    page.heading("Depth, and max_depth")
    page.text("<b>")
    page.table(pl.DataFrame({"score": [0.123456, None]}))
    written = page.write(tmp_path).read_text()
    assert "<title>&lt;Title&gt;</title>" in written and "<b>" not in written
    assert 'href="#depth-and-max_depth"' in written and 'id="depth-and-max_depth"' in written
    assert "| 0.1235 |" in (tmp_path / "README.md").read_text()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.text("a %#é図", min_size=1, max_size=5), st.lists(WORDS, max_size=8).map("".join))
def test_a_page_holds_its_figures_each_with_its_caption(tmp_path_factory, name, caption):
    folder = tmp_path_factory.mktemp("page")
    (folder / f"{name}.png").write_bytes(name.encode())
    page = Page("title")
    page.figure(f"{name}.png", "Depth", caption)
    figure = r'<figure><img src="data:image/png;base64,(.*?)" alt="Depth" />\s*<figcaption>'
    words = r"<strong>Depth.</strong>([^<]*)</figcaption></figure>"
    ((image, shown),) = re.findall(figure + words, page.write(folder).read_text("utf-8"))
    assert base64.b64decode(image) == name.encode()
    assert html.unescape(shown).split() == caption.split()
    assert "base64" not in (folder / "README.md").read_text("utf-8")


def test_a_spreadsheet_finds_no_formula(tmp_path):
    table = pl.DataFrame({"a": ["=1+1", "-2.5", None], "b": ["x", "@y", "z"], "c": [-1, 2, 3]})
    lines = write_table(table, tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["a,b,c", "'=1+1,x,-1", "-2.5,'@y,2", ",z,3"]
