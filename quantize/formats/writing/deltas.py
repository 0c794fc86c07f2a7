"""Delta frames: the rectangle of each animation frame that differs from the canvas."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from quantize.arrays import Uint8Array, find_bounding_box

EncodedData = TypeVar("EncodedData", bytes, bytearray)

# Masking a smaller fraction of a delta frame's pixels only breaks up runs.
_MIN_UNCHANGED_FRACTION = 0.2


class DeltaFrame(NamedTuple):
    left: int
    top: int
    indices: Uint8Array
    """(h, w) indices of the changed rectangle."""
    previous_indices: Uint8Array | None
    """(h, w) indices of the canvas in that rectangle before this frame. None in the first frame."""
    is_disposed: bool = False
    """Whether the rectangle must be cleared after this frame."""

    def mask_unchanged_pixels(self, transparent_index: int, table: Uint8Array) -> Uint8Array | None:
        """Return `indices` with unchanged pixels set to `transparent_index`, for alpha blending.

        Return None for the first frame, if too few pixels are unchanged, or if a changed pixel
        is not opaque in the (n, 4) RGBA `table`.
        """
        if self.previous_indices is None:
            return None
        is_unchanged = self.indices == self.previous_indices
        if is_unchanged.mean() < _MIN_UNCHANGED_FRACTION:
            return None
        if (table[:, 3].take(self.indices[~is_unchanged]) < 255).any():
            return None
        return np.where(is_unchanged, np.uint8(transparent_index), self.indices)

    def encode_smallest(
        self,
        encode: Callable[[Uint8Array], EncodedData],
        transparent_index: int | None,
        table: Uint8Array,
    ) -> tuple[EncodedData, bool]:
        """Encode the indices plain and masked, and return (the shorter data, is_blended)."""
        candidates = [(encode(self.indices), False)]
        if transparent_index is not None:
            masked_indices = self.mask_unchanged_pixels(transparent_index, table)
            if masked_indices is not None:
                candidates.append((encode(masked_indices), True))
        return min(candidates, key=lambda candidate: len(candidate[0]))


def iter_delta_frames(
    frames: Iterable[Uint8Array],
    disposal_index: int | None = None,
    alignment: int = 1,
    disposes_canvas: bool = False,
) -> Iterator[DeltaFrame]:
    """Yield a DeltaFrame for each (h, w) frame. `left` and `top` are multiples of `alignment`.

    A format that cannot overwrite a pixel with transparency passes its transparent index as
    `disposal_index`. A frame is then disposed if any of its pixels is transparent in the next.
    With `disposes_canvas`, such a frame covers the whole canvas.
    """
    canvas: Uint8Array | None = None
    frames = iter(frames)
    first_frame = next(frames)
    for frame, next_frame in pairwise(chain([first_frame], frames, [first_frame])):
        is_dirty = np.ones(frame.shape, bool) if canvas is None else frame != canvas
        is_disposed = False
        if disposal_index is not None:
            becomes_transparent = (next_frame == disposal_index) & (frame != disposal_index)
            is_disposed = bool(becomes_transparent.any())
            is_dirty |= is_disposed if disposes_canvas else becomes_transparent
        rows, columns = find_bounding_box(is_dirty, alignment)
        previous_indices = None if canvas is None else canvas[rows, columns]
        yield DeltaFrame(
            columns.start, rows.start, frame[rows, columns], previous_indices, is_disposed
        )
        canvas = frame
        if is_disposed and disposal_index is not None:
            canvas = frame.copy()
            canvas[rows, columns] = disposal_index


def round_to_ticks(durations: list[float], tick_ms: float) -> list[int]:
    """Return each duration in whole ticks. Rounding the end times preserves the total duration."""
    end_ticks = np.rint(np.cumsum(durations) / tick_ms)
    return [int(tick_count) for tick_count in np.diff(end_ticks, prepend=0)]
