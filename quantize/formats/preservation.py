"""Finding content that a rewrite would drop, or that viewers interpret differently."""

from __future__ import annotations

import struct

from PIL import TiffTags

from quantize.formats.chunks import (
    COLOR_CHUNKS,
    PNG_CHUNK_OVERHEAD_BYTES,
    find_unsafe_chunk,
    iter_effective_chunks,
    iter_riff_chunks,
    list_png_chunk_offsets,
)
from quantize.formats.metadata import reduce_exif
from quantize.formats.reading.decode import ORIENTATION_TAG
from quantize.formats.reading.gif import get_screen_end, iter_blocks

_TRAILING_DATA = "data after the end of the image"
_PADDING_BYTES = b"\0\r\n "
# EXIF and XMP are removed on purpose, for privacy.
_KNOWN_WEBP_CHUNKS = b"VP8 ,VP8L,VP8X,ALPH,ANIM,ANMF,ICCP,EXIF,XMP ".split(b",")
_SHORT_ORIENTATION_FIELDS = [
    struct.pack(f"{byte_order}HHI", ORIENTATION_TAG, TiffTags.SHORT, 1) for byte_order in "<>"
]


def find_unpreserved_content(data: bytes, format_name: str) -> str | None:
    """Return a description of such content in the file `data`, or None."""
    find_content = _CONTENT_FINDERS.get(format_name)
    return find_content(data) if find_content else None


def _find_png_content(data: bytes) -> str | None:
    if unsafe_type := find_unsafe_chunk(data):
        return f"a {unsafe_type} chunk that depends on the pixel data"
    seen_types: set[bytes] = set()
    for chunk_type, body in iter_effective_chunks(data):
        is_repeated = chunk_type in (*COLOR_CHUNKS, b"eXIf") and chunk_type in seen_types
        if is_repeated or (chunk_type in COLOR_CHUNKS and b"PLTE" in seen_types):
            return f"a repeated or misplaced {chunk_type.decode()} chunk"
        if chunk_type == b"eXIf" and _has_nonstandard_orientation(bytes(body)):
            return "an EXIF orientation of a nonstandard type"
        seen_types.add(chunk_type)
    return _find_trailing_data(data[list_png_chunk_offsets(data)[-1] + PNG_CHUNK_OVERHEAD_BYTES :])


def _has_nonstandard_orientation(exif: bytes) -> bool:
    return bool(reduce_exif(exif)) and not any(field in exif for field in _SHORT_ORIENTATION_FIELDS)


def _find_gif_content(data: bytes) -> str | None:
    end = get_screen_end(data)
    for block in iter_blocks(data):
        end = data.index(block, end) + len(block)  # Padding may precede a block.
    return _find_trailing_data(data[end:].partition(b";")[2])


def _find_webp_content(data: bytes) -> str | None:
    if any(chunk_type not in _KNOWN_WEBP_CHUNKS for chunk_type, _ in iter_riff_chunks(data)):
        return "an unknown chunk"
    (riff_length,) = struct.unpack_from("<I", data, 4)
    return _find_trailing_data(data[8 + riff_length :])


def _find_bmp_content(data: bytes) -> str | None:
    (file_size,) = struct.unpack_from("<I", data, 2)  # Some writers leave it 0.
    return _find_trailing_data(data[file_size or len(data) :])


def _find_tiff_content(data: bytes) -> str | None:
    from quantize.formats.reading.tiff import find_data_end

    return _find_trailing_data(data[find_data_end(data) :])


def _find_trailing_data(remainder: bytes) -> str | None:
    return _TRAILING_DATA if remainder.strip(_PADDING_BYTES) else None


_CONTENT_FINDERS = {
    "png": _find_png_content,
    "gif": _find_gif_content,
    "webp": _find_webp_content,
    "bmp": _find_bmp_content,
    "tiff": _find_tiff_content,
}
