"""Collecting the chunks that are preserved when a file's pixel data is replaced."""

from __future__ import annotations

import re
import struct

from quantize.formats.chunks import (
    COLOR_CHUNKS,
    PIXEL_CHUNKS,
    build_png_chunk,
    iter_effective_chunks,
    iter_riff_chunks,
)
from quantize.formats.metadata import reduce_exif
from quantize.formats.reading.gif import is_preserved_extension, iter_blocks
from quantize.model.raster import PreservedChunks

_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
# Matches the keywords under which programs store EXIF, XMP and IPTC in text chunks.
_CAMERA_KEYWORD_PATTERN = (
    rb"(?i)xml:com\.adobe\.xmp|raw profile type |(exif|xmp|iptc|dc|photoshop|tiff)[:\0]"
)
_COLOR_TYPE_COLOR_BIT = 2
_COLOR_TYPE_INDEXED = 3


def collect_png_chunks(png: bytes, keeps_color_space: bool) -> PreservedChunks:
    """Return the ancillary chunks of `png`; the color chunks only if `keeps_color_space`.

    Camera metadata is reduced to the EXIF orientation. Each chunk stays before or after IDAT.
    """
    bit_depth, color_type = png[24:26]
    has_color = color_type & _COLOR_TYPE_COLOR_BIT
    leading: list[bytes] = []
    trailing: list[bytes] = []
    chunks = leading
    table = b""
    background = None
    for chunk_type, view in iter_effective_chunks(png):
        if chunk_type == b"IDAT":
            chunks = trailing
        elif chunk_type == b"PLTE":
            table = bytes(view)
        if chunk_type in PIXEL_CHUNKS or (chunk_type in COLOR_CHUNKS and not keeps_color_space):
            continue
        body = bytes(view)
        if chunk_type == b"bKGD":
            background = _parse_background(body, bit_depth, color_type, table)
        elif chunk_type == b"eXIf":
            if exif := reduce_exif(body):
                chunks.append(build_png_chunk(chunk_type, exif))
        elif chunk_type == b"sBIT":
            chunks.append(build_png_chunk(chunk_type, body[:3] if has_color else 3 * body[:1]))
        elif chunk_type == b"iCCP" and not has_color:
            continue  # A gray profile is invalid in an indexed PNG, and this one equals sRGB.
        elif not (chunk_type in _TEXT_CHUNKS and re.match(_CAMERA_KEYWORD_PATTERN, body)):
            chunks.append(build_png_chunk(chunk_type, body))
    return PreservedChunks(b"".join(leading), b"".join(trailing), background)


def _parse_background(
    body: bytes, bit_depth: int, color_type: int, table: bytes
) -> tuple[int, ...] | None:
    """Return the bKGD `body` as 8-bit RGB, or None if it is invalid."""
    if color_type == _COLOR_TYPE_INDEXED:
        offset = 3 * int.from_bytes(body)
        return tuple(table[offset : offset + 3]) or None
    samples = body if color_type & _COLOR_TYPE_COLOR_BIT else 3 * body
    if len(samples) != 6:
        return None
    return tuple(sample * 255 // (2**bit_depth - 1) for sample in struct.unpack(">3H", samples))


def collect_gif_blocks(gif: bytes, keeps_color_space: bool) -> PreservedChunks:
    """Return the comments and application extensions of `gif`. Its profile is never applied."""
    blocks = [block for block in iter_blocks(gif) if is_preserved_extension(block)]
    return PreservedChunks(b"".join(blocks), b"")


def collect_webp_chunks(webp: bytes, keeps_color_space: bool) -> PreservedChunks:
    """Return the EXIF orientation of `webp`, and its ICC profile if `keeps_color_space`."""
    chunks = dict(iter_riff_chunks(webp))
    profile = chunks.get(b"ICCP", b"") if keeps_color_space else b""
    return PreservedChunks(profile, reduce_exif(chunks.get(b"EXIF", b"")))
