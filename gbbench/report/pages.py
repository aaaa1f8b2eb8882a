"""A report written once, as Markdown, and rendered from that to HTML."""

import html
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import polars as pl
from jinja2 import Environment, PackageLoader
from markdown_it import MarkdownIt
from markdown_it.token import Token

from gbbench.files import replacing
from gbbench.report.statistics import rounded

# An underscore inside a word, as in max_depth, means nothing to Markdown and is left readable.
_SPECIAL = re.compile(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|^[-+]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")


class Markdown(str):
    """Text that is Markdown already. A page escapes every other string."""


def escaped(text: object) -> Markdown:
    if isinstance(text, Markdown):
        return text
    line = _SPECIAL.sub(r"\\\g<0>", " ".join(str(text).split()))
    line = html.escape(line, quote=False)  # not every renderer honours a backslash before these
    return Markdown(_LIST_NUMBER.sub(r"\1\\\2", line))


def bold(text: str) -> Markdown:
    return Markdown(f"**{escaped(text)}**")


def link(text: str, target: str) -> Markdown:
    """A link to a file beside the page, or to "#a-heading" in it."""
    return Markdown(f"[{escaped(text)}]({quote(target, safe='/#')})")


def anchor(heading: str) -> str:
    """The id that a heading gets, here as on GitHub."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[str] = []
        self.heading(title, level=1)

    def heading(self, text: str, level: int = 2) -> None:
        self._blocks.append(f"{'#' * level} {escaped(text)}")

    def text(self, *parts: str) -> None:
        """One paragraph, of plain strings, `bold` and `link`s, with spaces between them."""
        self._blocks.append(" ".join(escaped(part) for part in parts if part))

    def figure(self, file: str, title: str, caption: str = "") -> None:
        """A PNG beside the page. Its caption shares its paragraph, and so stays close to it."""
        words = f"{bold(f'{title}.')} {escaped(caption)}".rstrip()
        self._blocks.append(f"!{link(title, file)}\\\n{words}")

    def table(self, table: pl.DataFrame | Iterable[Mapping[str, Any]]) -> None:
        """A frame, or rows as mappings, whose cells may then be `link`s."""
        rows = table.to_dicts() if isinstance(table, pl.DataFrame) else list(table)
        if not rows:
            return
        numeric = [all(isinstance(row[key], int | float | None) for row in rows) for key in rows[0]]
        grid: list[list[str]] = [
            [escaped(key) for key in rows[0]],
            ["--:" if right else "---" for right in numeric],
            *([_cell(value) for value in row.values()] for row in rows),
        ]
        self._blocks.append("\n".join(f"| {' | '.join(cells)} |" for cells in grid))

    def markdown(self) -> str:
        return "\n\n".join(self._blocks) + "\n"

    def html(self, folder: Path = Path()) -> str:
        """One file, with the figures in `folder` inside it: MLflow shows a page without its
        neighbours."""
        parser = MarkdownIt("commonmark", {"html": False}).enable("table")
        tokens = parser.parse(self.markdown())
        for index, token in enumerate(tokens):
            if token.type == "heading_open":
                token.attrSet("id", anchor(tokens[index + 1].content))
            elif token.children and token.children[0].type == "image":
                tokens[index - 1].tag = tokens[index + 1].tag = "figure"
                token.children = _embedded(token.children, folder)
        body = parser.renderer.render(tokens, parser.options, {})
        templates = Environment(loader=PackageLoader("gbbench.report", "."), autoescape=True)
        return templates.get_template("page.html").render(title=self.title, body=body)

    def write(self, folder: Path) -> Path:
        """Write README.md and index.html in `folder`, and return the latter."""
        for name, text in (("README.md", self.markdown()), ("index.html", self.html(folder))):
            with replacing(folder / name) as draft:
                draft.write_text(text, encoding="utf-8")
        return folder / "index.html"


def _embedded(figure: list[Token], folder: Path) -> list[Token]:
    image, _line_break, *caption = figure
    if (file := folder / unquote(str(image.attrs["src"]))).is_file():
        image.attrs["src"] = f"data:image/png;base64,{b64encode(file.read_bytes()).decode()}"
    return [image, Token("open", "figcaption", 1), *caption, Token("close", "figcaption", -1)]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return rounded(value, digits=4)
    return "" if value is None else escaped(value)
