"""Parsing of color strings and channel sequences."""

from __future__ import annotations

import re
from collections.abc import Sequence
from numbers import Integral
from typing import TypeAlias

from quantize.errors import InputError

Rgba: TypeAlias = tuple[int, int, int, int]
Color: TypeAlias = str | Sequence[int]

_HEX_PATTERN = r"(?:#|0x)?([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})"


def parse_color(color: Color) -> Rgba:
    """Return the RGBA levels of `color`, or raise InputError.

    Accepts hex with or without "#", a CSS name or function, "r,g,b", or 3 or 4 integers to 255.
    """
    values = _parse_color_string(color.strip().lower()) if isinstance(color, str) else color
    levels = list(values) if hasattr(values, "__len__") else []
    if len(levels) not in (3, 4) or not all(
        isinstance(level, Integral) and 0 <= int(level) <= 255 for level in levels
    ):
        raise InputError(f"{color!r:.60} is not a color")
    red, green, blue, alpha = (*map(int, levels), 255)[:4]
    return red, green, blue, alpha


def match_hex_digits(text: str) -> str | None:
    """Return the lowercase digits if `text` is a hex color, else None."""
    match = re.fullmatch(_HEX_PATTERN, text.lower())
    return match[1] if match else None


def _parse_color_string(text: str) -> Sequence[int]:
    """Return the unvalidated channel levels of lowercase `text`, or () if it is not a color."""
    if digits := match_hex_digits(text):
        return bytes.fromhex(digits if len(digits) > 4 else "".join(2 * digit for digit in digits))
    if re.fullmatch(r"[0-9]{1,3}(\s*,\s*[0-9]{1,3}){2,3}", text):
        return [int(field.strip()) for field in text.split(",")]
    if text == "transparent":
        return (0, 0, 0, 0)
    if match := re.fullmatch(r"(rgb|hsl)a?\(([^()]*)\)", text):
        return _parse_css_function(match[1], re.split(r"\s*[,/]\s*|\s+", match[2].strip()))
    from PIL import ImageColor

    try:
        return ImageColor.getrgb(text)
    except ValueError:
        return ()


def _parse_css_function(name: str, fields: list[str]) -> Sequence[int]:
    """Parse the arguments of rgb() or hsl(), with commas or with spaces and a slash."""
    matches = [re.fullmatch(r"(-?[0-9]{0,3}\.?[0-9]{1,20})(%|deg)?", field) for field in fields]
    numbers = [(float(match[1]), match[2] == "%") for match in matches if match]
    if len(numbers) != len(fields) or len(fields) not in (3, 4):
        return ()
    levels = [value * 255 / 100 if is_percent else value for value, is_percent in numbers]
    if name == "hsl":
        from colorsys import hls_to_rgb

        hue, saturation, lightness = (value for value, _ in numbers[:3])
        levels[:3] = (
            255 * value for value in hls_to_rgb(hue / 360, lightness / 100, saturation / 100)
        )
    # Alpha runs to 1 in CSS. A larger value is a level, as Pillow writes it.
    if len(fields) == 4 and not numbers[3][1] and levels[3] <= 1:
        levels[3] *= 255
    return [round(level) for level in levels]
