"""Decoding a JPEG that has all its pixels, but no end marker."""

from __future__ import annotations

import io
import re
import struct

from PIL import Image

from quantize.formats.reading.decode import open_pillow_image, translate_decoder_errors

_END_MARKER = b"\xff\xd9"
_START_OF_SCAN = 0xDA
_PROGRESSIVE_FRAMES = (0xC2, 0xCA)
_FRAMES = (0xC0, 0xC1, 0xC9, *_PROGRESSIVE_FRAMES)
# Frame headers, tables, scans, application segments and comments.
_SEGMENT_CODES = frozenset([*range(0xC0, 0xD0), *range(0xDA, 0xF0), 0xFE])
# Neither a stuffed byte, a restart marker nor padding.
JPEG_MARKER_PATTERN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_COEFFICIENT_COUNT = 64
# Enough of any bits to change the blocks that the data leaves out.
_FILLER = bytes(range(0x55, 0xF5))


def open_unterminated_jpeg(data: bytes) -> Image.Image | None:
    """Return the loaded image, or None if any scan or block is missing.

    libjpeg fills in missing blocks without an error, but then the result depends on what follows
    the data. So the file is decoded with two endings.
    """
    length = _find_end_of_scans(data)
    if length is None:
        return None
    images = []
    for ending in (_END_MARKER, _FILLER + _END_MARKER):
        images.append(open_pillow_image(io.BytesIO(data[:length] + ending), "Jpeg"))
        with translate_decoder_errors():
            images[-1].load()
    return images[0] if images[0].tobytes() == images[1].tobytes() else None


def _find_end_of_scans(data: bytes) -> int | None:
    """Return the offset after the scan that completes every coefficient of every component."""
    missing: set[tuple[int, int]] = set()
    offset, is_progressive = 2, False
    while (marker := JPEG_MARKER_PATTERN.search(data, offset)) and marker[0][1] in _SEGMENT_CODES:
        code = marker[0][1]
        (length,) = struct.unpack_from(">H", data, marker.end())
        offset = marker.end() + length
        body = data[marker.end() + 2 : offset]
        if code in _FRAMES:
            is_progressive = code in _PROGRESSIVE_FRAMES
            missing = {(name, k) for name in body[6::3] for k in range(_COEFFICIENT_COUNT)}
        elif code == _START_OF_SCAN and missing:
            first, last, approximation = struct.unpack("3B", body[-3:])
            if not is_progressive:
                first, last, approximation = 0, _COEFFICIENT_COUNT - 1, 0
            if not approximation & 15:
                missing -= {(name, k) for name in body[1:-3:2] for k in range(first, last + 1)}
            if not missing:
                end = JPEG_MARKER_PATTERN.search(data, offset)
                return end.start() if end else len(data)
    return None
