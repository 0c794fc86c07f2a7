"""Stripping private metadata from an image file without re-encoding its pixels."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from PIL import Image

from quantize.arrays import iter_spans
from quantize.formats.chunks import (
    PNG_SIGNATURE,
    build_png_chunk,
    build_riff_chunk,
    iter_effective_chunks,
    iter_riff_chunks,
)
from quantize.formats.reading.decode import ORIENTATION_TAG, get_orientation
from quantize.formats.reading.gif import get_screen_end, is_metadata_block, iter_blocks
from quantize.formats.reading.input_formats import detect_format
from quantize.formats.reading.jpeg import JPEG_MARKER_PATTERN

_PNG_IMAGE_CHUNKS = (
    b"IHDR PLTE tRNS IDAT acTL fcTL fdAT iCCP sRGB gAMA cHRM cICP mDCV cLLI sBIT pHYs".split()
)
# Small, because DEFLATE can expand its input by a factor of 1000.
_INFLATE_INPUT_BYTES = 1 << 14
_EXIF_PREFIX = b"Exif\0\0"
_WEBP_IMAGE_CHUNKS = (b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP")
_VP8X_EXIF_FLAG = 0x08
_VP8X_XMP_FLAG = 0x04
_JPEG_EOI = 0xD9
_JPEG_COM = 0xFE
_JPEG_APP0 = 0xE0
_JPEG_APP1 = 0xE1
_JPEG_APP_MARKERS = range(0xE0, 0xF0)
# The (marker, body prefix) of the ICC profile and of Adobe's color transform.
_JPEG_COLOR_SEGMENTS = ((0xE2, b"ICC_P"), (0xEE, b"Adobe"))


def strip_metadata(data: bytes) -> bytes | None:
    """Return the file `data` with only its pixels, orientation and color information.

    Return None if the format is not supported or the file is malformed.
    """
    strip_file = _STRIPPERS.get(detect_format(io.BytesIO(data)).name)
    if strip_file is None:
        return None
    try:
        return strip_file(data)
    except (EOFError, struct.error, zlib.error):
        return None  # Decoders accept some malformed files that cannot be copied safely.


def reduce_exif(block: bytes) -> bytes:
    """Return an EXIF block with only the orientation of `block`; empty if the orientation is 1.

    The result has the prefix of `block`; write it at the same position. Chromium ignores EXIF
    with some prefixes and at some positions, as it ignores XMP.
    """
    placeholder = Image.new("1", (1, 1))
    placeholder.info["exif"] = block
    if (orientation := get_orientation(placeholder)) == 1:
        return b""
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    return exif.tobytes().removeprefix(b"" if block.startswith(_EXIF_PREFIX) else _EXIF_PREFIX)


def _strip_png(data: bytes) -> bytes | None:
    chunks = []
    for chunk_type, body in iter_effective_chunks(data):
        if chunk_type in _PNG_IMAGE_CHUNKS:
            chunks.append((chunk_type, bytes(body)))
        elif chunk_type == b"eXIf" and (exif := reduce_exif(bytes(body))):
            chunks.append((chunk_type, exif))
    for chunk_type, group in groupby(chunks, key=itemgetter(0)):
        if chunk_type in (b"IDAT", b"fdAT"):
            data_offset = 4 if chunk_type == b"fdAT" else 0  # Skip the sequence number.
            if not _is_exact_zlib_stream(body[data_offset:] for _, body in group):
                return None
    chunks.append((b"IEND", b""))
    return b"".join([PNG_SIGNATURE, *(build_png_chunk(*chunk) for chunk in chunks)])


def _is_exact_zlib_stream(compressed_parts: Iterable[bytes]) -> bool:
    """Return True if `compressed_parts` form one complete zlib stream with no trailing data.

    Decoders ignore trailing data, so it could contain private information.
    """
    decompressor = zlib.decompressobj()
    for part in compressed_parts:
        for span in iter_spans(len(part), _INFLATE_INPUT_BYTES):
            decompressor.decompress(part[span])
            if decompressor.unused_data:
                return False
    return decompressor.eof


def _strip_jpeg(data: bytes) -> bytes:
    """Also drop the data after EOI, where phones append images and videos."""
    parts = [data[:2]]
    offset = 2
    while (match := JPEG_MARKER_PATTERN.search(data, offset)) and match[0][1] != _JPEG_EOI:
        parts.append(data[offset : match.start()])  # Entropy-coded data lies between segments.
        marker = match[0][1]
        (length,) = struct.unpack_from(">H", data, match.end())
        offset = match.end() + length
        body = data[match.end() + 2 : offset]
        if marker == _JPEG_APP0 and body.startswith(b"JFIF\0"):
            parts.append(_build_jpeg_segment(marker, body[:12] + b"\0\0"))  # A 0x0 thumbnail.
        elif marker == _JPEG_APP1 and body.startswith(_EXIF_PREFIX) and (exif := reduce_exif(body)):
            parts.append(_build_jpeg_segment(marker, exif))
        elif marker in _JPEG_APP_MARKERS:
            if (marker, body[:5]) in _JPEG_COLOR_SEGMENTS:
                parts.append(_build_jpeg_segment(marker, body))
        elif marker != _JPEG_COM:
            parts.append(_build_jpeg_segment(marker, body))
    end = match.start() if match else len(data)
    return b"".join([*parts, data[offset:end], b"\xff\xd9"])


def _build_jpeg_segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _strip_webp(data: bytes) -> bytes:
    chunks = list(iter_riff_chunks(data))
    exif = reduce_exif(dict(chunks).get(b"EXIF", b""))
    parts = [b"WEBP"]
    for chunk_type, body in chunks:
        if chunk_type == b"VP8X":
            (flags,) = struct.unpack_from("B", body)
            flags &= ~(_VP8X_EXIF_FLAG | _VP8X_XMP_FLAG)
            if exif:
                flags |= _VP8X_EXIF_FLAG
            body = bytes([flags]) + body[1:]
        if chunk_type in _WEBP_IMAGE_CHUNKS:
            parts.append(build_riff_chunk(chunk_type, body))
    if exif:
        parts.append(build_riff_chunk(b"EXIF", exif))
    return build_riff_chunk(b"RIFF", b"".join(parts))


def _strip_gif(data: bytes) -> bytes:
    blocks = [block for block in iter_blocks(data) if not is_metadata_block(block)]
    return b"".join([data[: get_screen_end(data)], *blocks, b";"])


_STRIPPERS = {"png": _strip_png, "jpeg": _strip_jpeg, "webp": _strip_webp, "gif": _strip_gif}
