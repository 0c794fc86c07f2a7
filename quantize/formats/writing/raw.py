"""Packed indices for firmware, as raw binary or as a C header."""

from __future__ import annotations

import os
import re
import zlib

import numpy as np

from quantize.arrays import Uint8Array, iter_spans
from quantize.color.pixels import MAX_COLORS
from quantize.formats.writing.rows import get_bit_depth, pack_rows
from quantize.model.raster import IndexedImage

_BYTES_PER_LINE = 16
# By `bits`, the positions of red, green and blue in a word: RGB565, and the consoles' BGR555.
_WORD_SHIFTS = {"565": (11, 5, 0), "555": (0, 5, 10)}


def write_bin(image: IndexedImage, compression: int) -> bytes:
    """Return the pixels' codes, packed high bits first, with each row padded to a whole byte."""
    codes, table = _get_codes_and_table(image)
    bit_depth = get_bit_depth(len(table))
    height, width = image.frames[0].shape
    rows = np.zeros((height, (width * bit_depth + 7) // 8), np.uint8)
    pack_rows(codes[image.frames[0]], bit_depth, rows)
    return rows.tobytes()


def write_header(image: IndexedImage, compression: int) -> bytes:
    """Return a C header that defines the dimensions, the palette and the write_bin data."""
    _, table = _get_codes_and_table(image)
    data, name = write_bin(image, compression), _build_identifier(image.tags.name)
    height, width = image.frames[0].shape
    bit_depth = get_bit_depth(len(table))
    macros = {"WIDTH": width, "HEIGHT": height, "BITS": bit_depth, "COLORS": len(table)}
    if not table[:, 3].all():
        macros["TRANSPARENT"] = int(table[:, 3].argmin())
    lines = [
        f"#ifndef {name.upper()}_H",
        f"#define {name.upper()}_H",
        "#include <stdint.h>",
        *(f"#define {name.upper()}_{key} {value}" for key, value in macros.items()),
        f"static const uint8_t {name}_palette[{len(table)}][3] = {{",
        *(f"    {{{_format_bytes(row.tobytes())}}}," for row in table[:, :3]),
        "};",
        *_format_palette_words(name, table, (image.tags.bits or "")[:3]),
        f"static const uint8_t {name}_data[{len(data)}] = {{",
        *(f"    {_format_bytes(data[span])}," for span in iter_spans(len(data), _BYTES_PER_LINE)),
        "};",
        "#endif",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _get_codes_and_table(image: IndexedImage) -> tuple[Uint8Array, Uint8Array]:
    """Return the code of each entry, and the (codes, 4) colors. A long chart has no codes."""
    if image.device_rgba is None or len(image.device_rgba) > MAX_COLORS:
        return np.arange(len(image.table), dtype=np.uint8), image.table
    return np.array(image.codes, np.uint8), image.device_rgba


def _build_identifier(stem: str) -> str:
    """Return a C identifier. If it cannot spell `stem` exactly, it has a checksum of `stem`."""
    words = re.findall("[a-z0-9]+", stem.lower())
    checksum = "" if "_".join(words) == stem else f"{zlib.crc32(os.fsencode(stem)):08x}"
    # The prefix prevents a collision with C keywords and reserved identifiers.
    return "_".join([f"image{checksum}", *words])


def _format_palette_words(name: str, table: Uint8Array, bits: str) -> list[str]:
    if bits not in _WORD_SHIFTS:
        return []
    max_codes = np.array([(1 << int(digit)) - 1 for digit in bits])
    words = (np.rint(table[:, :3] * max_codes / 255).astype(int) << _WORD_SHIFTS[bits]).sum(axis=1)
    declaration = f"static const uint16_t {name}_palette{bits}[{len(words)}] = {{"
    return [declaration, *(f"    0x{word:04x}," for word in words), "};"]


def _format_bytes(data: bytes) -> str:
    """Return `data` as C literals, such as "0x01, 0xff"."""
    return "0x" + data.hex(",").replace(",", ", 0x")
