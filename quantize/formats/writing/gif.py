"""GIF. Pillow does only LZW coding: its writer renumbers indices and mishandles disposal."""

from __future__ import annotations

import io
import struct
from itertools import chain, repeat

import numpy as np

from quantize.formats.pillow_internals import encode_gif_lzw
from quantize.formats.writing.deltas import DeltaFrame, iter_delta_frames, round_to_ticks
from quantize.formats.writing.lzw import pack_codes
from quantize.model.lzw import CodedFrame
from quantize.model.raster import MIN_FRAME_DELAY_MS, IndexedImage
from quantize.parallel import map_in_batches

_TICK_MS = 10
_MIN_DELAY_TICKS = 2  # Browsers play a delay of 1 tick as 10.
_DISPOSE_NONE = 1
_DISPOSE_BACKGROUND = 2
_MAX_UINT16 = 0xFFFF


def write_gif(image: IndexedImage, compression: int) -> bytes:
    height, width = image.frames[0].shape
    delays = _compute_frame_delays(image.durations)
    # Codes are valid only over the frame that they were chosen for.
    coded_frames = image.coded_frames if len(delays) == len(image.frames) else ()
    global_transparent_index = image.transparent_index
    skip_index = len(image.table) if global_transparent_index is None else global_transparent_index
    max_index = len(image.table) - 1
    if any(coded and coded.skips_pixels for coded in coded_frames):
        max_index = max(max_index, skip_index)
    bit_depth = max(1, max_index.bit_length())
    min_code_size = max(bit_depth, 2)
    screen_descriptor = struct.pack(
        "<HHBBB", width, height, 0xF0 | bit_depth - 1, global_transparent_index or 0, 0
    )
    color_table = image.table[:, :3].tobytes().ljust(3 << bit_depth, b"\0")
    header_blocks = [b"GIF89a", screen_descriptor, color_table]
    is_animated = len(image.frames) > 1
    if is_animated and image.tags.play_count != 1:
        loop_count = min(max(image.tags.play_count - 1, 0), _MAX_UINT16)
        header_blocks.append(b"!\xff\x0bNETSCAPE2.0" + struct.pack("<BBHB", 3, 1, loop_count, 0))
    if image.tags.preserved_chunks:
        header_blocks.append(image.tags.preserved_chunks.leading)

    def encode_frame(item: tuple[DeltaFrame, int, CodedFrame | None]) -> bytes:
        delta, delay_ticks, coded = item
        mask_index = global_transparent_index
        if mask_index is None:
            mask_index = _find_unused_index(delta, bit_depth)
        data, is_blended = delta.encode_smallest(
            lambda indices: encode_gif_lzw(indices, min_code_size), mask_index, image.table
        )
        rectangle = delta.left, delta.top, *delta.indices.shape[::-1]
        transparent_index = mask_index if is_blended else global_transparent_index
        if coded and len(packed := pack_codes(coded.strips, min_code_size, skip_index)) < len(data):
            data, rectangle = packed, coded.rectangle
            transparent_index = skip_index if coded.skips_pixels else global_transparent_index
        graphic_control = b""
        if is_animated or transparent_index is not None:
            graphic_control = _build_graphic_control(delta, delay_ticks, transparent_index)
        descriptor = struct.pack("<4HBB", *rectangle, 0, min_code_size)
        return b"".join([graphic_control, b",", descriptor, data, b"\0"])

    frames = (frame for frame_index, frame in enumerate(image.frames) if frame_index in delays)
    deltas = iter_delta_frames(frames, global_transparent_index, disposes_canvas=any(coded_frames))
    items = zip(deltas, delays.values(), coded_frames or repeat(None), strict=False)
    file = io.BytesIO()  # Unlike a join, it holds the data only once.
    file.writelines(chain(header_blocks, map_in_batches(encode_frame, items), [b";"]))
    return file.getvalue()


def build_gif_timeline(durations: list[float]) -> dict[int, float]:
    """Return the milliseconds of each frame that is written, by its index."""
    return {index: ticks * _TICK_MS for index, ticks in _compute_frame_delays(durations).items()}


def _compute_frame_delays(durations: list[float]) -> dict[int, int]:
    """Return {frame index: delay in ticks}, dropping frames to stay within 50 per second."""
    delays = {}
    pending_ticks = 0
    tick_counts = round_to_ticks(durations, _TICK_MS)
    for frame_index, (duration, tick_count) in enumerate(zip(durations, tick_counts, strict=True)):
        pending_ticks += tick_count
        if duration <= MIN_FRAME_DELAY_MS:
            # Browsers already slow this frame down in the source, so its delay is preserved.
            delays[frame_index] = tick_count
        elif pending_ticks > 0 or frame_index == len(durations) - 1:
            delays[frame_index] = max(pending_ticks, _MIN_DELAY_TICKS)
        else:
            continue
        pending_ticks -= delays[frame_index]
    return delays


def _find_unused_index(delta: DeltaFrame, bit_depth: int) -> int | None:
    """Return an index that no changed pixel uses, to be this frame's transparent index, or None."""
    if delta.previous_indices is None:
        return None
    changed_indices = delta.indices[delta.indices != delta.previous_indices]
    counts = np.bincount(changed_indices, minlength=1 << bit_depth)
    return int(counts.argmin()) if counts.min() == 0 else None


def _build_graphic_control(
    delta: DeltaFrame, delay_ticks: int, transparent_index: int | None
) -> bytes:
    disposal_method = _DISPOSE_BACKGROUND if delta.is_disposed else _DISPOSE_NONE
    flags = disposal_method << 2 | (transparent_index is not None)
    fields = struct.pack("<BHBB", flags, min(delay_ticks, _MAX_UINT16), transparent_index or 0, 0)
    return b"!\xf9\x04" + fields
