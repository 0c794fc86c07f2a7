"""Indexed PNG and APNG."""

from __future__ import annotations

import struct
from functools import partial

import numpy as np

from quantize.color.pixels import MAX_COLORS
from quantize.formats.chunks import FRAME_CONTROL, PNG_SIGNATURE, build_png_chunk
from quantize.formats.writing.deltas import DeltaFrame, iter_delta_frames
from quantize.formats.writing.rows import get_bit_depth
from quantize.formats.writing.scanlines import compress_scanlines
from quantize.model.raster import IndexedImage, PreservedChunks, Tags
from quantize.parallel import map_in_parallel

_COLOR_TYPE_INDEXED = 3
_DISPOSE_OP_NONE = 0
_FIXED_POINT_SCALE = 1e5  # Of the values in gAMA and cHRM.
_INCHES_PER_METER = 1 / 0.0254
_MAX_UINT16 = 0xFFFF


def write_png(image: IndexedImage, compression: int) -> bytes:
    if len(image.frames) == 1:
        bit_depth = _choose_bit_depth(image)
        pixel_chunk = build_png_chunk(
            b"IDAT", compress_scanlines(image.frames[0], bit_depth, image.uses_paeth, compression)
        )
        return _build_file(image, bit_depth, [pixel_chunk])
    deltas = list(iter_delta_frames(image.frames))
    candidates = [image]
    can_add_transparent_entry = (
        image.transparent_index is None and not image.is_sealed and len(image.table) < MAX_COLORS
    )
    if can_add_transparent_entry and any(
        delta.mask_unchanged_pixels(0, image.table) is not None for delta in deltas
    ):
        candidates.append(image._replace(table=np.pad(image.table, ((0, 1), (0, 0)))))
    return min((_encode_apng(candidate, deltas, compression) for candidate in candidates), key=len)


def _choose_bit_depth(image: IndexedImage) -> int:
    # Filters work on bytes, so they predict pixels only at 8 bits.
    # FFmpeg decodes an APNG of fewer than 8 bits incorrectly.
    return 8 if image.uses_paeth or len(image.frames) > 1 else get_bit_depth(len(image.table))


def _build_file(image: IndexedImage, bit_depth: int, frame_chunks: list[bytes]) -> bytes:
    height, width = image.frames[0].shape
    header = struct.pack(">IIBBBBB", width, height, bit_depth, _COLOR_TYPE_INDEXED, 0, 0, 0)
    chunks = [build_png_chunk(b"IHDR", header), *_build_metadata_chunks(image.tags)]
    chunks.append(build_png_chunk(b"PLTE", image.table[:, :3].tobytes()))
    if alphas := image.table[:, 3].tobytes().rstrip(b"\xff"):
        chunks.append(build_png_chunk(b"tRNS", alphas))
    preserved = image.tags.preserved_chunks or PreservedChunks(b"", b"")
    if preserved.background:
        distances = ((image.table[:, :3] - np.array(preserved.background)) ** 2).sum(axis=1)
        chunks.append(build_png_chunk(b"bKGD", bytes([int(distances.argmin())])))
    return b"".join(
        [PNG_SIGNATURE, *chunks, *frame_chunks, preserved.trailing, build_png_chunk(b"IEND")]
    )


def _build_metadata_chunks(tags: Tags) -> list[bytes]:
    chunks = [tags.preserved_chunks.leading] if tags.preserved_chunks else []
    if tags.gamma:
        gamma = round(tags.gamma * _FIXED_POINT_SCALE)
        chunks.append(build_png_chunk(b"gAMA", struct.pack(">I", gamma)))
    if tags.chromaticity and len(tags.chromaticity) == 8:
        coordinates = (round(value * _FIXED_POINT_SCALE) for value in tags.chromaticity)
        chunks.append(build_png_chunk(b"cHRM", struct.pack(">8I", *coordinates)))
    if tags.dpi:
        pixels_per_meter = (round(dpi * _INCHES_PER_METER) for dpi in tags.dpi)
        chunks.append(build_png_chunk(b"pHYs", struct.pack(">IIB", *pixels_per_meter, 1)))
    return chunks


def _encode_apng(image: IndexedImage, deltas: list[DeltaFrame], compression: int) -> bytes:
    bit_depth = _choose_bit_depth(image)
    compress_indices = partial(
        compress_scanlines,
        bit_depth=bit_depth,
        uses_paeth=image.uses_paeth,
        compression=compression,
    )

    def encode_frame(delta: DeltaFrame) -> tuple[bytearray, bool]:
        return delta.encode_smallest(compress_indices, image.transparent_index, image.table)

    chunks = [build_png_chunk(b"acTL", struct.pack(">II", len(deltas), image.tags.play_count))]
    frames = zip(deltas, image.durations, map_in_parallel(encode_frame, deltas), strict=True)
    for frame_index, (delta, duration, (data, is_blended)) in enumerate(frames):
        # fcTL and fdAT share one sequence. The first frame's IDAT has no sequence number.
        sequence_number = max(2 * frame_index - 1, 0)
        height, width = delta.indices.shape
        rectangle = (width, height, delta.left, delta.top)
        frame_control = FRAME_CONTROL.pack(
            sequence_number, *rectangle, *_to_delay_fraction(duration), _DISPOSE_OP_NONE, is_blended
        )
        chunks.append(build_png_chunk(b"fcTL", frame_control))
        if frame_index:
            chunks.append(build_png_chunk(b"fdAT", struct.pack(">I", sequence_number + 1) + data))
        else:
            chunks.append(build_png_chunk(b"IDAT", data))
    return _build_file(image, bit_depth, chunks)


def _to_delay_fraction(duration_ms: float) -> tuple[int, int]:
    """Return the duration in seconds as a 16-bit numerator and denominator."""
    from fractions import Fraction

    seconds = min(duration_ms / 1000, _MAX_UINT16)
    max_denominator = int(_MAX_UINT16 / max(seconds, 1))
    return Fraction(seconds).limit_denominator(max_denominator).as_integer_ratio()
