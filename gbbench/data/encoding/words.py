"""What text plainly spells, in a frame or in a file. Readers add the ways that people type."""

import datetime as dt
import math
import re
from collections import Counter
from operator import countOf

from gbbench.data.encoding.values import Kind, level_name, measure
from gbbench.errors import InputError

# Lower case. In a column of text most of these are ordinary values: NA is Namibia.
MISSING_WORDS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "nan", "-nan", "nat"}
    | {"<na>", "null", "none", "\\n"}
)
TRUTH = {"true": True, "false": False}
NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
ZERO_PADDED = r"^0\d+$"
# Text with more than this share of numbers is a numeric column with mistakes in it.
MOSTLY = 0.9
# A column with more one-off values than this holds names or free text. A tree could only learn
# such values by heart, so they count as missing, as they will when new ones arrive.
MAX_ONE_OFFS = 20
NEVER_REPEATS = "an identifier or free text"


def parse(text: str, kind: Kind) -> float | None:
    """The number that `text` plainly spells, NaN for a word that means missing, or else None."""
    word = text.strip().lower()
    if word in MISSING_WORDS:
        return math.nan
    if kind in ("number", "boolean"):
        return float(word) if NUMBER.fullmatch(word) else TRUTH.get(word)
    try:
        return measure(dt.datetime.fromisoformat(text.strip()))[1] if kind == "date" else None
    except ValueError:
        return None


def plain_name(name: str) -> str | None:
    """The `level_name` of the number or truth value that `name` spells, if it spells one."""
    if name.isascii() and name.isdigit() and name[0] != "0" and len(name) < 100:
        return name
    word = name.strip().lower()
    if not NUMBER.fullmatch(word):
        return word.title() if word in TRUTH else None
    # Long identifiers differ in digits that a float drops.
    is_whole = word.lstrip("+-").isdecimal() and len(word) < 100
    return level_name(int(word) if is_whole else float(word))


def has_many_one_offs(counts: Counter[str]) -> bool:
    return countOf(counts.values(), 1) > MAX_ONE_OFFS


def spells_quantities(counts: Counter[str]) -> bool:
    """Whether text is really a numeric column. Recurring whole numbers, such as "7", are codes.

    That is for sources with types, where digits are text on purpose. In a text file they are not.
    """
    allowance = (1 - MOSTLY) * counts.total()
    words, fractions = [], False
    for name, count in counts.items():
        number = parse(name, "number")
        if number is None or re.match(ZERO_PADDED, name):
            words.append(name)
            if (allowance := allowance - count) < 0:
                return False
        else:
            fractions |= math.isfinite(number) and number % 1 != 0
    if words and fractions:
        raise InputError(
            f"It holds numbers, but also {min(words)!r}. Correct that, or make it categorical."
        )
    return not words and (fractions or has_many_one_offs(counts))
