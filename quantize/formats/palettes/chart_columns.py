"""Finding the columns of a chart that hold the colors and their names."""

from __future__ import annotations

import re
from typing import NamedTuple

from quantize.errors import InputError

HEX_PATTERN = r"(?i)(#|0x)?[0-9a-f]{6}([0-9a-f]{2})?|#[0-9a-f]{3}"
NUMBER_PATTERN = r"([0-9]{1,3}([.,][0-9]{0,20})?|[.,][0-9]{1,20})%?"
_FUNCTION_PATTERN = r"(?i)(rgb|hsl)a?\(.*\)|[0-9]{1,3}( *, *[0-9]{1,3}){2,3}"

# Whole header names, after `_normalize_name`.
_CHANNEL_NAMES = (
    {"r", "red", "rot", "rouge", "rojo"},
    {"g", "green", "grün", "vert", "verde"},
    {"b", "blue", "blau", "bleu", "azul"},
)
_ALPHA_NAMES = {"alpha", "opacity"}
_HEX_NAMES = {"hex", "hexcode", "hexadecimal", "html", "web"}
# These words say nothing more about a column that also has one of the names above.
_FILLER_PATTERN = r"\b(s?rgba?|colou?r|value|channel|code|level)\b|\(.*\)|\b0 ?- ?(255|1)\b"
_NAME_WORDS = {
    "name", "description", "code", "number", "no", "id", "floss", "dmc", "color", "colour", "sku",
}  # fmt: skip


class ChartColumns(NamedTuple):
    color: list[int]
    """One column of colors, or those of red, green and blue."""
    alpha: list[int]
    """At most one."""
    names: list[int]
    header: list[str] | None

    def describe_column(self, column: int) -> str:
        return repr(self.header[column][:40]) if self.header else f"column {column + 1}"


def is_color_cell(cell: str) -> bool:
    """Return True if `cell` is a color or a channel level."""
    return any(re.fullmatch(p, cell) for p in (HEX_PATTERN, NUMBER_PATTERN, _FUNCTION_PATTERN))


def find_columns(headers: list[list[str]], rows: list[list[str]]) -> ChartColumns:
    """`headers` are the rows before the data. Raise InputError if the colors are ambiguous."""
    for row in reversed(headers):
        if columns := _match_header(row):
            return columns
    # A title has fewer cells than the data.
    header = next((row for row in reversed(headers) if sum(map(bool, row)) > 1), None)
    header = header or (headers[-1] if headers and len(headers[-1]) == 1 else None)
    color = _find_color_column(rows) or ([] if header else _find_level_columns(rows))
    if not color:
        names = ", ".join(repr(cell[:40]) for cell in header or () if cell)
        raise InputError(
            f"cannot determine which columns contain the colors{f' among {names}' if names else ''}"
            "; name them hex, or R, G and B, in a header"
        )
    if header:
        return ChartColumns(color, [], _find_name_columns(header, color), header)
    if len(levels := _find_level_columns(rows)) == 3:  # Spreadsheets often corrupt a hex column.
        color = levels
    # The name is every column before the color, or else the one after it.
    name_columns = range(color[0]) or range(color[-1] + 1, len(rows[0]))[:1]
    return ChartColumns(color, [], list(name_columns), None)


def _normalize_name(cell: str) -> str:
    words = re.sub(_FILLER_PATTERN, " ", cell.lower().replace("_", " "))
    return " ".join(re.findall(r"[\w*]+", words))


def _match_header(header: list[str]) -> ChartColumns | None:
    """R, G and B take precedence over a hex column, which spreadsheets often corrupt."""
    names = list(map(_normalize_name, header))

    def find_named(accepted: set[str]) -> list[int]:
        return [column for column, name in enumerate(names) if name in accepted]

    channels, hex_columns = list(map(find_named, _CHANNEL_NAMES)), find_named(_HEX_NAMES)
    candidates = [hex_columns]
    if all(channels):
        # The b of Lab and HSB is told from blue by its position, where it does not follow green.
        blues = [column for column in channels[2] if column - 1 in channels[1]] or channels[2]
        candidates = [*channels[:2], blues]
    if not all(candidates):
        return None
    if repeated := next((columns for columns in candidates if len(columns) > 1), None):
        listed = " and ".join(repr(header[column][:40]) for column in repeated)
        raise InputError(f"cannot tell which of the columns {listed} to use; rename one")
    color = [columns[0] for columns in candidates]
    # Only beside the color does "a" mean alpha, and not if it is the a of Lab.
    alpha = find_named(_ALPHA_NAMES) or [
        column
        for column in find_named({"a"})
        if column in (min(color) - 1, max(color) + 1) and names[column - 1] != "l"
    ]
    used = [*color, *alpha, *hex_columns]
    return ChartColumns(color, alpha[:1], _find_name_columns(header, used), header)


def _find_name_columns(header: list[str], used_columns: list[int]) -> list[int]:
    others = [column for column, cell in enumerate(header) if cell and column not in used_columns]
    words = [set(re.findall("[a-z]+", cell.lower())) for cell in header]
    named = [
        column for column in others if words[column] & _NAME_WORDS and "rgb" not in words[column]
    ]
    return named[:2] or others[:1]


def _list_matching_columns(rows: list[list[str]], pattern: str) -> list[int]:
    """Return the columns in which at least a third of the cells match `pattern`."""
    counts = [
        sum(bool(re.fullmatch(pattern, cell)) for cell in cells)
        for cells in zip(*rows, strict=True)
    ]
    return [column for column, count in enumerate(counts) if count and 3 * count >= len(rows)]


def _find_color_column(rows: list[list[str]]) -> list[int]:
    """Return the only column that must be colors. One of digits alone may be product codes."""
    columns = [
        column
        for pattern in (HEX_PATTERN, _FUNCTION_PATTERN)
        for column in _list_matching_columns(rows, pattern)
        if not all(re.fullmatch("[A-Za-z]?[0-9]*", row[column]) for row in rows)
    ]
    return columns if len(columns) == 1 else []


def _find_level_columns(rows: list[list[str]]) -> list[int]:
    """Return the only run of three columns of numbers."""
    columns = _list_matching_columns(rows, NUMBER_PATTERN)
    starts = [column for column in columns if {column + 1, column + 2} <= set(columns)]
    return [starts[0] + offset for offset in range(3)] if len(starts) == 1 else []
