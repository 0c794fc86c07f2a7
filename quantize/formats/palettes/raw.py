"""Raw tables of RGB triples, as emulators and old games store them."""

from __future__ import annotations

import numpy as np

from quantize.errors import InputError
from quantize.formats.palettes.text import read_pal
from quantize.model.palette import Swatch

_FULL_TABLE_BYTES = 768
_MAX_VGA_LEVEL = 63
_TEXT_BYTES = b"\t\n\r" + bytes(range(32, 127))


def read_raw_or_jasc(data: bytes) -> list[Swatch]:
    """Read a .pal file with no signature. Text is JASC with a faulty header or encoding."""
    is_text = b"JASC" in data.replace(b"\0", b"") or not data.translate(None, _TEXT_BYTES)
    return read_pal(data) if is_text else read_raw(data)


def read_raw(data: bytes) -> list[Swatch]:
    """Return the first 256 colors. Doom's PLAYPAL follows them with tinted copies."""
    if len(data) % 3:
        raise InputError(f"a table of RGB triples has a multiple of 3 bytes; got {len(data):,}")
    levels = np.frombuffer(data[:_FULL_TABLE_BYTES], np.uint8).reshape(-1, 3).astype(int)
    if len(data) >= _FULL_TABLE_BYTES and levels.max() <= _MAX_VGA_LEVEL:
        levels = (levels * 255 + _MAX_VGA_LEVEL // 2) // _MAX_VGA_LEVEL
    return [Swatch((red, green, blue, 255)) for red, green, blue in levels.tolist()]
