"""Thread, bead and paint charts as CSV: a color column or R, G and B columns, with names."""

from __future__ import annotations

import csv
import io
import re

from quantize.color.parsing import Rgba, parse_color
from quantize.errors import InputError
from quantize.formats.palettes.chart_columns import (
    HEX_PATTERN,
    NUMBER_PATTERN,
    ChartColumns,
    find_columns,
    is_color_cell,
)
from quantize.formats.palettes.text import decode_text
from quantize.model.palette import Swatch

_DELIMITERS = ",;\t|"
_MAX_COLUMNS = 64
# Appended to the text. It is a row of its own unless a quote is left open.
_LAST_LINE = "\x04"

NumberedRow = tuple[int, list[str]]
"""The number of the row's first line, and the cells."""


def read_csv(data: bytes) -> list[Swatch]:
    text = re.sub(r"(?i)\Asep=.", "", decode_text(data))  # Excel's delimiter directive.
    delimiter = max(_DELIMITERS, key=lambda delimiter: _count_color_cells(text, delimiter))
    rows = _parse_rows(text, delimiter)
    cells = [cell for _, row in rows for cell in row if cell]
    if all(re.fullmatch(HEX_PATTERN, cell) for cell in cells):
        return [Swatch(parse_color(cell)) for cell in cells]

    column_count = min(max(len(row) for _, row in rows), _MAX_COLUMNS)
    rows = [(number, (row + [""] * column_count)[:column_count]) for number, row in rows]
    # Titles and the header come before the first row that has a color.
    has_colors = [_has_color(row) for _, row in rows]
    start = has_colors.index(True) if any(has_colors) else 1
    headers = [row for _, row in rows[:start]]
    columns = find_columns(headers, [row for _, row in rows[start:]])
    rows = rows[headers.index(columns.header) + 1 if columns.header else start :]
    rows = [
        (number, row)
        for number, row in rows
        if any(row[column] for column in columns.color)
        and row != columns.header
        and not _is_note(row)
    ]
    colors = _parse_colors(rows, columns)
    names = (
        " ".join(w for column in columns.names for w in row[column].split()) for _, row in rows
    )
    return list(map(Swatch, colors, names))


def _has_color(row: list[str]) -> bool:
    """A title may have one number, such as a year or a count."""
    number_count = sum(bool(re.fullmatch(NUMBER_PATTERN, cell)) for cell in row)
    return number_count > 2 or sum(map(is_color_cell, row)) > number_count


def _is_note(row: list[str]) -> bool:
    return sum(map(bool, row)) == 1 < len(row) and not any(map(is_color_cell, row))


def _count_color_cells(text: str, delimiter: str) -> int:
    """Quotes are ignored here, so that an unclosed one cannot change the delimiter."""
    cells = re.split(rf"[\r\n{re.escape(delimiter)}]", text)
    return sum(is_color_cell(cell.strip(' \t"')) for cell in cells)


def _parse_rows(text: str, delimiter: str) -> list[NumberedRow]:
    """Return the non-blank rows, with their cells stripped."""
    lines = io.StringIO(f"{text}\n{_LAST_LINE}", newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line_number = [], 1
    try:
        for row in reader:
            # A quoted name may span lines, but does not take in other rows' colors.
            continuations = [cell.partition("\n")[2] for cell in row]
            if any(
                part.endswith(_LAST_LINE)
                or (delimiter in part and _count_color_cells(part, delimiter))
                for part in continuations
            ):
                raise InputError(f"line {line_number}: a quote is not closed")
            rows.append((line_number, [cell.strip() for cell in row]))
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line_number}: not valid CSV: {error}") from None
    return [(number, row) for number, row in rows[:-1] if any(row)]


def _parse_colors(rows: list[NumberedRow], columns: ChartColumns) -> list[Rgba]:
    is_numeric = len(columns.color) == 3
    rgb_scale = _find_scale(rows, columns.color, columns) if is_numeric else 1
    alpha_scale = _find_scale(rows, columns.alpha, columns)
    colors = []
    for line_number, row in rows:
        cells = [row[column] for column in columns.color]
        try:
            if is_numeric:
                levels = [_parse_level(cell, rgb_scale) for cell in cells]
            elif is_color_cell(cells[0]) and not re.fullmatch("[0-9]{1,5}", cells[0]):
                levels = list(parse_color(cells[0]))
            else:
                raise InputError(f"{cells[0]!r:.60} is not a color")
            for column in columns.alpha:
                levels[3:] = [_parse_level(row[column], alpha_scale)] if row[column] else levels[3:]
            colors.append(parse_color(levels))
        except InputError as error:
            raise InputError(f"line {line_number}: {error}") from None
    return colors


def _find_scale(rows: list[NumberedRow], selected: list[int], columns: ChartColumns) -> float:
    """Return 255 if the `selected` columns run from 0 to 1, or else 1."""
    cells = [row[column] for _, row in rows for column in selected]
    numbers = [cell for cell in cells if re.fullmatch(NUMBER_PATTERN, cell) and cell[-1] != "%"]
    maximum = max((float(cell.replace(",", ".")) for cell in numbers), default=0)
    is_alpha = selected == columns.alpha
    has_fractions = not all(map(str.isdecimal, numbers))
    if (maximum == 100 and is_alpha) or (maximum == 1 and not is_alpha and not has_fractions):
        names = ", ".join(columns.describe_column(column) for column in selected)
        raise InputError(f"cannot tell the range of {names}; write levels from 0 to 255")
    return 255 if maximum <= 1 else 1


def _parse_level(cell: str, scale: float) -> int:
    """Spreadsheets may write the level 255 as "255.0" or "255,0"."""
    if not re.fullmatch(NUMBER_PATTERN, cell):
        raise InputError(f"{cell!r:.60} is not a level from 0 to 255")
    value = float(cell.rstrip("%").replace(",", "."))
    return round(value * (2.55 if cell.endswith("%") else scale))
