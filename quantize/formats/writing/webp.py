"""Lossless WebP. Animations are muxed here, because Pillow's writer can lose their alpha."""

from __future__ import annotations

import math
import struct

import numpy as np

from quantize.arrays import Uint8Array
from quantize.color.pixels import MAX_COLORS
from quantize.formats.chunks import build_riff_chunk
from quantize.formats.writing.deltas import DeltaFrame, iter_delta_frames, round_to_ticks
from quantize.formats.writing.pillow import build_paletted_image, encode_with_pillow
from quantize.formats.writing.scanlines import choose_filter
from quantize.model.raster import IndexedImage, PreservedChunks
from quantize.parallel import map_in_parallel

# libwebp's (method, quality) for each compression level; in lossless mode both mean effort.
# Quality sets the LZ77 window: a large one halves a screenshot's size, and only slows a photo.
_ARTWORK_PRESETS = ((0, 75), (4, 75), (5, 80), (5, 80))
_PHOTO_PRESETS = ((1, 20), (3, 25), (5, 80), (5, 80))
_LARGE_PHOTO_PRESETS = ((1, 20), (2, 25), (5, 80), (5, 80))
_MIN_PHOTO_PIXELS = 200_000
_MIN_LARGE_PHOTO_PIXELS = 1 << 21
# An image is a photo if its deflated indices keep over this fraction of their bits.
_MIN_PHOTO_ENTROPY_FRACTION = 0.25

_VP8X_ANIMATION = 0x02
_VP8X_EXIF = 0x08
_VP8X_ALPHA = 0x10
_VP8X_ICC_PROFILE = 0x20
_ANMF_NO_BLEND = 0x02
_RIFF_HEADER_BYTES = 12
_MAX_DURATION_MS = 0xFFFFFF
_MAX_LOOP_COUNT = 0xFFFF


def write_webp(image: IndexedImage, compression: int) -> bytes:
    if len(image.frames) == 1:
        data = _encode_still(image.frames[0], image.table, compression)
        has_metadata = any(image.tags.preserved_chunks or ())
        return _build_extended_file(image, [data[_RIFF_HEADER_BYTES:]]) if has_metadata else data
    # WebP stores colors, not these indices, so an extra transparent entry costs nothing.
    table = np.pad(image.table, ((0, 1), (0, 0)))[:MAX_COLORS]
    transparent_index = image._replace(table=table).transparent_index

    def encode_frame(delta_and_duration: tuple[DeltaFrame, int]) -> bytes:
        delta, duration_ms = delta_and_duration
        data, is_blended = delta.encode_smallest(
            lambda indices: _encode_still(indices, table, compression), transparent_index, table
        )
        height, width = delta.indices.shape
        header = _pack_uint24(delta.left // 2, delta.top // 2, width - 1, height - 1)
        header += _pack_uint24(min(duration_ms, _MAX_DURATION_MS))
        header += bytes([0 if is_blended else _ANMF_NO_BLEND])
        return build_riff_chunk(b"ANMF", header + data[_RIFF_HEADER_BYTES:])

    deltas = iter_delta_frames(image.frames, alignment=2)
    durations_ms = round_to_ticks(image.durations, tick_ms=1)
    loop_count = min(image.tags.play_count, _MAX_LOOP_COUNT)
    animation_chunk = build_riff_chunk(b"ANIM", struct.pack("<IH", 0, loop_count))
    frame_chunks = map_in_parallel(encode_frame, zip(deltas, durations_ms, strict=True))
    return _build_extended_file(image, [animation_chunk, *frame_chunks])


def _build_extended_file(image: IndexedImage, pixel_chunks: list[bytes]) -> bytes:
    height, width = image.frames[0].shape
    profile, exif, _ = image.tags.preserved_chunks or PreservedChunks(b"", b"")
    flags = (
        _VP8X_ANIMATION * (len(image.frames) > 1)
        | _VP8X_ALPHA * bool(image.table[:, 3].min() < 255)
        | _VP8X_ICC_PROFILE * bool(profile)
        | _VP8X_EXIF * bool(exif)
    )
    parts = [
        b"WEBP",
        build_riff_chunk(b"VP8X", struct.pack("<I", flags) + _pack_uint24(width - 1, height - 1)),
        build_riff_chunk(b"ICCP", profile) if profile else b"",
        *pixel_chunks,
        build_riff_chunk(b"EXIF", exif) if exif else b"",
    ]
    return build_riff_chunk(b"RIFF", b"".join(parts))


def _encode_still(indices: Uint8Array, table: Uint8Array, compression: int) -> bytes:
    presets = _ARTWORK_PRESETS
    if indices.size > _MIN_PHOTO_PIXELS and _is_photographic(indices, len(table)):
        presets = _LARGE_PHOTO_PRESETS if indices.size > _MIN_LARGE_PHOTO_PIXELS else _PHOTO_PRESETS
    method, quality = presets[compression]
    pil_image = build_paletted_image(indices, table)
    return encode_with_pillow(
        pil_image, "WebP", lossless=True, exact=True, method=method, quality=quality
    )


def _is_photographic(indices: Uint8Array, color_count: int) -> bool:
    _, compression_ratio = choose_filter(indices)
    bits_per_pixel = 8 / compression_ratio
    return bits_per_pixel > _MIN_PHOTO_ENTROPY_FRACTION * math.log2(color_count)


def _pack_uint24(*values: int) -> bytes:
    return b"".join(value.to_bytes(3, "little") for value in values)
