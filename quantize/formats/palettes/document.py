"""The JSON palette format."""

from __future__ import annotations

import json
from typing import Any

from quantize.color.parsing import parse_color
from quantize.errors import InputError
from quantize.formats.palettes.text import decode_text
from quantize.model.palette import Swatch

VERSION = 1


def to_json_entry(swatch: Swatch) -> dict[str, Any]:
    """Return the JSON object for `swatch`, omitting an empty name and an unknown share."""
    entry = {"hex": swatch.hex, "name": swatch.name or None, "share": swatch.share}
    return {key: value for key, value in entry.items() if value is not None}


def write_json(swatches: list[Swatch]) -> bytes:
    document = {"version": VERSION, "colors": [to_json_entry(swatch) for swatch in swatches]}
    return (json.dumps(document, indent=2) + "\n").encode()


def read_json(data: bytes) -> list[Swatch]:
    try:
        return _parse_document(_decode_json(decode_text(data)))
    except RecursionError:  # From json.loads, or from str() or repr() of a decoded value.
        raise InputError("the JSON is nested too deeply") from None


def _decode_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except ValueError:  # Over sys.get_int_max_str_digits().
        raise InputError("the JSON contains an integer with too many digits") from None


def _parse_document(document: Any) -> list[Swatch]:
    entries = document
    if isinstance(document, dict):
        version = document.get("version", VERSION)
        if str(version) != str(VERSION):
            raise InputError(f"unsupported palette version {version!r:.20}; expected {VERSION}")
        # A line of --json output lists its entries under "palette".
        entries = document.get("palette", document.get("colors"))
    if not isinstance(entries, list):
        raise InputError('expected a list of colors, or an object with one under "colors"')
    return [_parse_entry(entry, color_number) for color_number, entry in enumerate(entries, 1)]


def _parse_entry(entry: Any, color_number: int) -> Swatch:
    fields = entry if isinstance(entry, dict) else {"hex": entry}
    name = fields.get("name") or ""
    share = fields.get("share")
    try:
        if not isinstance(share, int | float | None) or not 0 <= (share or 0) <= 1:
            raise InputError('"share" must be a number from 0 to 1')
        return Swatch(parse_color(fields.get("hex", ())), str(name), share)
    except InputError as error:
        raise InputError(f"color {color_number}: {error}") from None
