"""Adobe's Color Table (.act), Swatch Exchange (.ase) and swatches (.aco): all big-endian."""

from __future__ import annotations

import colorsys
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from quantize.arrays import Labels
from quantize.color.parsing import Rgba, parse_color
from quantize.color.spaces import encode_srgb
from quantize.errors import InputError, OutputError
from quantize.formats.palettes.binary import decode_color_name, unpack_fields
from quantize.model.palette import Swatch, sort_swatches

_ACT_COLOR_COUNT = 256
_ACT_TABLE_BYTES = 3 * _ACT_COLOR_COUNT
_ACT_NO_TRANSPARENT_INDEX = 0xFFFF

_ASE_HEADER_BYTES = 12
_ASE_BLOCK_HEADER_BYTES = 6
_ASE_BLOCK_TYPE_COLOR = 1
_ASE_COLOR_TYPE_NORMAL = 2  # Neither a global nor a spot color.
_ASE_CHANNEL_COUNTS = {b"RGB ": 3, b"GRAY": 1, b"CMYK": 4, b"LAB ": 3}

# For each color space ID, converts four 16-bit words to an ASE color model and its values.
_ACO_CONVERTERS: dict[int, Callable[[Labels], tuple[bytes, Any]]] = {
    0: lambda words: (b"RGB ", words[:3] / 65535),
    1: lambda words: (b"RGB ", colorsys.hsv_to_rgb(*words[:3] / 65535)),
    2: lambda words: (b"CMYK", 1 - words / 65535),
    7: lambda words: (b"LAB ", words[:3].astype(np.int16) / [10_000, 100, 100]),
    8: lambda words: (b"GRAY", 1 - words[:1] / 10_000),
}

# From XYZ relative to the D50 white point, to linear sRGB.
_D50_TO_SRGB = np.array(
    [[3.1339, -1.6169, -0.4906], [-0.9788, 1.9161, 0.0335], [0.0719, -0.2290, 1.4052]]
) * [0.96422, 1, 0.82521]


def read_act(data: bytes) -> list[Swatch]:
    if len(data) not in (_ACT_TABLE_BYTES, _ACT_TABLE_BYTES + 4):
        raise InputError(f"a color table has 768 or 772 bytes, not {len(data)}")
    color_count = _ACT_COLOR_COUNT
    transparent_index = _ACT_NO_TRANSPARENT_INDEX
    if trailer := data[_ACT_TABLE_BYTES:]:
        color_count, transparent_index = struct.unpack(">HH", trailer)
    swatches = []
    for index in range(min(color_count or _ACT_COLOR_COUNT, _ACT_COLOR_COUNT)):
        alpha = 0 if index == transparent_index else 255
        swatches.append(Swatch(parse_color([*data[3 * index : 3 * index + 3], alpha])))
    # Some programs mark index 0 transparent in every table, so its color may be needed opaque too.
    # Tables that this package fits are exempt, and are recognized by their lightness order.
    other_swatches = swatches[1:]
    if transparent_index == 0 and other_swatches != sort_swatches(other_swatches, "lightness"):
        is_unique = (*swatches[0].rgba[:3], 255) not in [swatch.rgba for swatch in other_swatches]
        swatches[0] = swatches[0]._replace(is_also_opaque=is_unique)
    return swatches


def write_act(swatches: list[Swatch]) -> bytes:
    alphas = [swatch.rgba[3] for swatch in swatches]
    non_opaque_alphas = [alpha for alpha in alphas if alpha < 255]
    if not 0 < len(swatches) <= _ACT_COLOR_COUNT or non_opaque_alphas not in ([], [0]):
        raise OutputError(
            ".act supports 1 to 256 colors, with at most one transparent and none translucent; "
            "use .json or .gpl"
        )
    transparent_index = alphas.index(0) if non_opaque_alphas else _ACT_NO_TRANSPARENT_INDEX
    table = b"".join(bytes(swatch.rgba[:3]) for swatch in swatches)
    trailer = struct.pack(">HH", len(swatches), transparent_index)
    return table.ljust(_ACT_TABLE_BYTES, b"\0") + trailer


def read_ase(data: bytes) -> list[Swatch]:
    if not data.startswith(b"ASEF"):
        raise InputError("not an Adobe Swatch Exchange file (export an Aseprite palette as .gpl)")
    (block_count,) = unpack_fields(">I", data, 8, "the header")
    swatches: list[Swatch] = []
    offset = _ASE_HEADER_BYTES
    for block_number in range(1, block_count + 1):
        block_type, length = unpack_fields(">HI", data, offset, f"block {block_number}")
        offset += _ASE_BLOCK_HEADER_BYTES
        if block_type == _ASE_BLOCK_TYPE_COLOR:
            swatches.append(_parse_ase_color(data[offset : offset + length], len(swatches) + 1))
        offset += length
    return swatches


def _parse_ase_color(block: bytes, color_number: int) -> Swatch:
    description = f"color {color_number}"
    (name_length,) = unpack_fields(">H", block, 0, description)
    name_end = 2 + 2 * name_length
    model = unpack_fields("4s", block, name_end, description)[0].upper()
    if model not in _ASE_CHANNEL_COUNTS:
        raise InputError(f"{description}: unknown color model {model.decode('latin-1')!a}")
    values = unpack_fields(f">{_ASE_CHANNEL_COUNTS[model]}f", block, name_end + 4, description)
    if not all(map(math.isfinite, values)):
        raise InputError(f"{description}: channel values must be finite; got {values}")
    name = decode_color_name(block[2:name_end], color_number)
    swatch = Swatch(convert_to_rgba(model, values))
    # write_ase names an unnamed color by its hex code.
    return swatch if name == swatch.hex else swatch._replace(name=name)


def write_ase(swatches: list[Swatch]) -> bytes:
    parts = [b"ASEF", struct.pack(">HHI", 1, 0, len(swatches))]
    for swatch in swatches:
        name = f"{swatch.name or swatch.hex}\0".encode("utf-16-be", "replace")
        name_length = len(name) // 2
        if name_length > 0xFFFF:
            raise OutputError(
                f".ase supports names of at most 65,534 characters: {swatch.name!r:.40}"
            )
        values = (level / 255 for level in swatch.rgba[:3])
        color = struct.pack(">3fH", *values, _ASE_COLOR_TYPE_NORMAL)
        block = struct.pack(">H", name_length) + name + b"RGB " + color
        parts.append(struct.pack(">HI", _ASE_BLOCK_TYPE_COLOR, len(block)) + block)
    return b"".join(parts)


def read_aco(data: bytes) -> list[Swatch]:
    """Return the last section's colors. A version 2 section repeats version 1 and adds names."""
    swatches: list[Swatch] = []
    offset = 0
    while data[offset : offset + 2] in (b"\0\1", b"\0\2"):
        version, color_count = unpack_fields(">HH", data, offset, "the section header")
        offset += 4
        swatches = []
        for color_number in range(1, color_count + 1):
            description = f"color {color_number}"
            space_id, *words = unpack_fields(">5H", data, offset, description)
            offset += 10
            name = ""
            if version == 2:
                (name_length,) = unpack_fields(">I", data, offset, description)
                name_end = offset + 4 + 2 * name_length
                if name_end > len(data):
                    raise InputError(f"{description} is missing or truncated")
                name = decode_color_name(data[offset + 4 : name_end], color_number)
                offset = name_end
            if space_id not in _ACO_CONVERTERS:
                raise InputError(
                    f"{description}: color space {space_id} (a spot color library) is not supported"
                )
            model, values = _ACO_CONVERTERS[space_id](np.array(words))
            swatches.append(Swatch(convert_to_rgba(model, values), name))
    if not offset:
        raise InputError("not a Photoshop swatches file")
    return swatches


def convert_to_rgba(model: bytes, values: tuple[float, ...]) -> Rgba:
    """Return the opaque sRGB color of `values` in an ASE color `model`."""
    if model == b"LAB ":
        f_y = (100 * values[0] + 16) / 116
        f_xyz = np.array([f_y + values[1] / 500, f_y, f_y - values[2] / 200])
        xyz = np.where(f_xyz > 6 / 29, f_xyz**3, (f_xyz - 4 / 29) * 108 / 841)
        levels = encode_srgb(_D50_TO_SRGB @ xyz)
    elif model == b"CMYK":  # The file has no ICC profile, so this is the naive conversion.
        levels = 255 * (1 - np.array(values[:3])) * (1 - values[3])
    else:
        levels = 255 * np.resize(values, 3)
    return parse_color([round(level) for level in levels.clip(0, 255).tolist()])
