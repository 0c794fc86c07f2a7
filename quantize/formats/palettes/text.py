"""The line-based palette formats: GIMP, Lospec hex, Paint.NET, JASC, and CSS."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from quantize.color.parsing import Rgba, match_hex_digits, parse_color
from quantize.errors import InputError
from quantize.model.palette import Swatch
from quantize.text import escape_unprintable

NumberedLine = tuple[int, str]
Parsed = TypeVar("Parsed")

_COMMENT_PATTERN = r"(^|\s)(;|//).*"
_SEPARATOR_PATTERN = r"[\s,;]+"


def read_gpl(data: bytes) -> list[Swatch]:
    lines = _read_lines_after_header(data, "GIMP Palette")
    # "Channels: RGBA" is Aseprite's extension for alpha.
    has_alpha = any(re.fullmatch(r"channels:\s*rgba", line.lower()) for _, line in lines)
    channel_count = 4 if has_alpha else 3

    def parse_line(line: str) -> Swatch:
        fields = re.split(_SEPARATOR_PATTERN, line, maxsplit=channel_count)
        rgba = _parse_levels(fields[:channel_count], channel_count)
        name = "".join(fields[channel_count:])
        return Swatch(rgba, "" if name == "Untitled" else name)

    color_lines = [
        (line_number, line)
        for line_number, line in lines
        if not re.match(r"(name|columns|channels)\s*:", line.lower())
    ]
    return list(_parse_lines(color_lines, parse_line))


def write_gpl(swatches: list[Swatch]) -> bytes:
    has_alpha = any(swatch.rgba[3] < 255 for swatch in swatches)
    channel_count = 4 if has_alpha else 3
    header_fields = ["Channels: RGBA"] if has_alpha else ["Name: quantize", "Columns: 0"]
    lines = ["GIMP Palette", *header_fields, "#"]
    for swatch in swatches:
        levels = " ".join(f"{level:3}" for level in swatch.rgba[:channel_count])
        name = escape_unprintable(" ".join(swatch.name.split())) or "Untitled"
        lines.append(f"{levels}\t{name}")
    return _encode_lines(lines)


def read_hex(data: bytes) -> list[Swatch]:
    lines = [
        (line_number, re.sub(_COMMENT_PATTERN, "", line)) for line_number, line in _read_lines(data)
    ]
    color_lines = [
        (line_number, line) for line_number, line in lines if line and not _is_hash_comment(line)
    ]
    swatches_by_line = _parse_lines(color_lines, _parse_hex_line)
    return [swatch for swatches in swatches_by_line for swatch in swatches]


def _parse_hex_line(line: str) -> list[Swatch]:
    """Parse either several colors of 6 or 8 digits, or one color followed by its name."""
    line = re.sub(r"\s#(\s.*|$)", "", line).strip(" \t,;")
    words = [field.strip("\"'") for field in re.split(_SEPARATOR_PATTERN, line)]
    if len(words) > 1 and all(len(match_hex_digits(word) or "") >= 6 for word in words):
        return [Swatch(parse_color(word)) for word in words]
    if not match_hex_digits(words[0]):
        raise InputError(f"{words[0]!r:.60} is not a hex color")
    # A name is not made of colors, or of words that differ from one by a character.
    for word in words[1:]:
        is_nearly_hex = len(word) in (6, 7) and len(re.sub("(?i)[0-9a-f]", "", word)) <= 1
        if (word.startswith("#") and len(word) > 3) or (is_nearly_hex and not word.isalpha()):
            raise InputError(f"cannot tell whether {word!r:.60} is a color or a name")
    if len(match_hex_digits(words[0]) or "") < 6 and len(words) > 1:
        raise InputError(f"cannot tell whether {line!r:.60} is a color; write six digits")
    return [Swatch(parse_color(words[0]), " ".join(words[1:]))]


def read_paint_net(data: bytes) -> list[Swatch]:
    """Parse a hex file whose 8-digit colors are AARRGGBB instead of RRGGBBAA."""
    return read_hex(re.sub(rb"(?i)(?<![#\w])([0-9a-f]{2})([0-9a-f]{6})\b", rb"\2\1", data))


def write_hex(swatches: list[Swatch]) -> bytes:
    return _encode_lines([swatch.hex[1:] for swatch in swatches] or [""])


def read_pal(data: bytes) -> list[Swatch]:
    lines = [
        (line_number, re.sub(r"\s(#|;|//).*", "", line).rstrip(" \t,;"))
        for line_number, line in _read_lines_after_header(data, "JASC-PAL")
    ]
    if len(lines) < 2 or not re.fullmatch("[0-9]{1,9}", lines[1][1]):
        raise InputError("a version line and the number of colors must follow JASC-PAL")
    count_line_number, declared_count = lines[1]

    def parse_line(line: str) -> Swatch:
        fields = re.split(_SEPARATOR_PATTERN, line)
        return Swatch(_parse_levels(fields, 4 if len(fields) == 4 else 3))

    swatches = list(_parse_lines(lines[2:], parse_line))
    if len(swatches) != int(declared_count):
        raise InputError(
            f"line {count_line_number}: declares {declared_count} colors, "
            f"but the file has {len(swatches)}"
        )
    return swatches


def write_pal(swatches: list[Swatch]) -> bytes:
    color_lines = [" ".join(map(str, swatch.rgba[:3])) for swatch in swatches]
    return _encode_lines(["JASC-PAL", "0100", str(len(swatches)), *color_lines], "\r\n")


def write_css(swatches: list[Swatch]) -> bytes:
    properties: dict[str, str] = {}
    for color_number, swatch in enumerate(swatches, 1):
        name = "-".join(re.findall(r"\w+", swatch.name.lower())) or f"color-{color_number}"
        while name in properties:
            name += f"-{color_number}"
        properties[name] = swatch.hex
    declarations = [f"  --{name}: {value};" for name, value in properties.items()]
    return _encode_lines([":root {", *declarations, "}"])


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line_number}: not UTF-8 text; save the file as UTF-8") from None


def _read_lines(data: bytes) -> list[NumberedLine]:
    """Return the non-blank lines, stripped and numbered from 1."""
    lines = enumerate(re.split(r"\r\n|\r|\n", decode_text(data)), 1)
    return [(line_number, line.strip()) for line_number, line in lines if line.strip().strip(",;")]


def _read_lines_after_header(data: bytes, header: str) -> list[NumberedLine]:
    """Return the non-comment lines after the first, which must be `header`."""
    lines = [
        (line_number, line)
        for line_number, line in _read_lines(data)
        if not line.startswith(("#", ";", "//"))
    ]
    line_number, first_line = lines[0] if lines else (1, "")
    if first_line.lower().split() != header.lower().split():
        raise InputError(f"line {line_number}: expected {header!r}")
    return lines[1:]


def _is_hash_comment(line: str) -> bool:
    """Return True if `line` starts with a "#" that begins neither a color nor a mistyped color."""
    if match := re.fullmatch(r"#\s*((?:[0-9a-f] ?){6})[\s,;]*", line.lower()):
        return not any(map(str.isdigit, match[1])) and " " in match[1].strip()
    first_word = re.split(_SEPARATOR_PATTERN, line.lower())[0]
    digits = first_word[1:]
    typo_count = sum(digit not in "0123456789abcdef" for digit in digits)
    # "#palette" is a comment, whereas "#ffggaa" and "#12345z" are mistyped colors.
    is_color = len(digits) > 2 and (
        typo_count <= len(digits) // 6 * 2 or re.search(r"[0-9]|(\w)\1\1", digits)
    )
    return first_word.startswith("#") and not is_color


def _parse_levels(fields: list[str], channel_count: int) -> Rgba:
    is_numeric = all(re.fullmatch("[0-9]{1,3}", field) for field in fields)
    if len(fields) != channel_count or not is_numeric:
        raise InputError(
            f"expected {channel_count} numbers from 0 to 255; got {' '.join(fields)!r:.60}"
        )
    return parse_color(",".join(fields))


def _parse_lines(
    lines: list[NumberedLine], parse_line: Callable[[str], Parsed]
) -> Iterator[Parsed]:
    """Yield parse_line(line) for each line, prefixing any InputError with the line number."""
    for line_number, line in lines:
        try:
            yield parse_line(line)
        except InputError as error:
            raise InputError(f"line {line_number}: {error}") from None


def _encode_lines(lines: list[str], line_ending: str = "\n") -> bytes:
    return "".join(line + line_ending for line in lines).encode(errors="replace")
