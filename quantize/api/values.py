"""Validate and parse single option values. `name` is the option, for the error message."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from quantize.color.parsing import parse_color
from quantize.color.pixels import PIXEL, Pixels
from quantize.errors import InputError, Message, OptionError, format_option

UNBOUNDED_SIDE_PIXELS = 2**31
"""The value of a side that is omitted from `resize`, as in "800x"."""

_BYTES_PER_UNIT = {
    "": 1,
    "k": 1000,
    "m": 1000**2,
    "g": 1000**3,
    "ki": 1024,
    "mi": 1024**2,
    "gi": 1024**3,
}


def build_value_error(name: str, expected: str, value: Any) -> OptionError:
    return OptionError(Message("{} must be {}; got {!r:.60}", format_option(name), expected, value))


def validate_integer(name: str, value: Any, minimum: int, maximum: float = math.inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) <= maximum
    ):
        bounds = f"from {minimum} to {maximum}" if maximum < math.inf else f"of at least {minimum}"
        raise build_value_error(name, f"an integer {bounds}", value)
    return int(value)


def validate_number(name: str, value: Any, minimum: float, maximum: float) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not minimum <= float(value) <= maximum
    ):
        raise build_value_error(name, f"a number from {minimum:g} to {maximum:g}", value)
    return float(value)


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise build_value_error(name, f"one of {', '.join(choices)}", value)
    return value.lower()


def validate_boolean(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise build_value_error(name, "True or False", value)
    return bool(value)


def parse_sample_size(name: str, value: Any) -> int | str:
    if isinstance(value, str) and value.lower() == "all":
        return "all"
    if isinstance(value, str) and not value.isdecimal():
        raise build_value_error(name, "a number of pixels, or all", value)
    return validate_integer(name, int(value) if isinstance(value, str) else value, minimum=1)


def parse_byte_count(name: str, value: Any) -> int:
    if not isinstance(value, str):
        return validate_integer(name, value, minimum=1)
    match = re.fullmatch(
        r"([0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)\s*([kmg]i?)?b?", value.strip().lower()
    )
    if not match:
        raise build_value_error(name, "a size such as 60kB, 1.5MB or 64KiB", value)
    byte_count = float(match[1]) * _BYTES_PER_UNIT[match[2] or ""]
    # Round first, so that floating-point error cannot truncate to one byte less.
    return validate_integer(name, int(round(byte_count, 3)), minimum=1)


def parse_dimensions(name: str, value: Any) -> tuple[int, int] | str:
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    sides = value
    if isinstance(value, str):
        match = re.fullmatch(r"([0-9]*)\s*[x\u00d7]\s*([0-9]*)", value.strip().lower())
        sides = ()
        if match and any(match.groups()):
            sides = [int(side or UNBOUNDED_SIDE_PIXELS) for side in match.groups()]
    if not isinstance(sides, tuple | list) or len(sides) != 2:
        raise build_value_error(name, "a width and height such as 800x480, or auto", value)
    return validate_integer(name, sides[0], minimum=1), validate_integer(name, sides[1], minimum=1)


def parse_tile_size(name: str, value: Any) -> tuple[int, int]:
    """Return (width, height) from "8x16", a pair, or the side of a square."""
    sides = re.split(r"\s*[x\u00d7]\s*", value.strip().lower()) if isinstance(value, str) else value
    sides = list(sides) if isinstance(sides, tuple | list) else [sides]
    if len(sides) not in (1, 2) or not all(str(side).isdecimal() and int(side) for side in sides):
        raise build_value_error(name, "a width and height such as 8x8", value)
    return int(sides[0]), int(sides[-1])


def parse_time_range(name: str, value: Any) -> tuple[float, float]:
    """Return (start, end) in seconds from "1.5:4" or a pair. Either bound may be omitted."""
    bounds = value.split(":") if isinstance(value, str) else value
    with suppress(TypeError, ValueError):
        start, end = bounds
        start = float(start or 0)
        end = math.inf if end in (None, "") else float(end)
        if 0 <= start < end:
            return start, end
    raise build_value_error(name, "a start and a later end in seconds, such as 1.5:4 or :10", value)


def parse_bit_depths(name: str, value: Any) -> str:
    if not re.fullmatch("[1-8]{3,4}", str(value)):
        raise build_value_error(name, "the bits of red, green and blue, such as 565", value)
    return str(value)


def parse_colors(name: str, value: Any) -> Pixels:
    """Return the distinct colors in `value`, one color or several. RGB under alpha 0 is kept."""
    colors = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if colors and isinstance(colors[0], Integral):  # The channels of a single color.
        colors = [colors]
    try:
        rows = list(dict.fromkeys(parse_color(color) for color in colors))
    except InputError as error:
        raise OptionError(Message("{}: {}", format_option(name), error)) from None
    return np.array(rows, np.uint8).reshape(-1, 4).view(PIXEL)[:, 0]
