"""Microsoft's RIFF palette."""

from __future__ import annotations

from quantize.color.parsing import parse_color
from quantize.formats.palettes.binary import unpack_fields
from quantize.model.palette import Swatch

_RIFF_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8
_ENTRY_BYTES = 4  # Red, green, blue and flags.


def read_riff(data: bytes) -> list[Swatch]:
    offset = _RIFF_HEADER_BYTES
    while True:
        chunk_id, length = unpack_fields("<4sI", data, offset, "the data chunk")
        offset += _CHUNK_HEADER_BYTES
        if chunk_id == b"data":
            break
        offset += length + length % 2
    _version, color_count = unpack_fields("<HH", data, offset, "the color count")
    offset += 4
    swatches = []
    for index in range(color_count):
        rgb = unpack_fields("3B", data, offset + _ENTRY_BYTES * index, f"color {index + 1}")
        swatches.append(Swatch(parse_color(rgb)))
    return swatches
