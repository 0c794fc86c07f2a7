"""Choosing a GIF's indices, a chunk of frames at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from quantize.arrays import Area, Labels, Mask, Uint8Array, find_bounding_box, iter_row_spans
from quantize.color.pixels import MAX_COLORS, OPAQUE, TRANSPARENT, Pixels
from quantize.color.spaces import SPACES
from quantize.engine import tuning
from quantize.engine.fit.fills import find_lockable_entries
from quantize.engine.histogram import Histogram
from quantize.engine.lzw.persistence import PixelTargets, iter_targets_backward
from quantize.engine.lzw.scan import (
    PixelFlag,
    ScanInput,
    ScanPlan,
    scan_frames,
)
from quantize.engine.matching import Matcher
from quantize.engine.texture import MASK_SCALE, compute_texture_mask
from quantize.model.lzw import CodedFrame
from quantize.model.palette import ColorTable
from quantize.model.params import LzwParams
from quantize.model.raster import Frame, Raster
from quantize.parallel import map_in_parallel

# A chunk takes about 25 bytes a pixel, and 200 kB a lane.
_CHUNK_PIXELS = 6_000_000
_MAX_CHUNK_FRAMES = 256
_UPDATE_BAND_PIXELS = 500_000


class RemappedFrame(NamedTuple):
    indices: Uint8Array
    duration: float
    coded: CodedFrame | None


class _SourceFrame(NamedTuple):
    pixels: Pixels
    duration: float
    is_changed: Mask
    is_redrawn: bool
    """Whether a pixel turns transparent, for which the previous frame is cleared."""


class LzwRemapper:
    """Remaps frames to one table. A pixel that is unchanged in the source keeps its index."""

    def __init__(self, table: ColorTable, params: LzwParams, histogram: Histogram) -> None:
        self._params = params
        space = SPACES[params.space]
        self._matcher = Matcher(table.colors, space)
        self._is_lockable = find_lockable_entries(table, histogram)
        transparent_indices = np.flatnonzero(table.colors == TRANSPARENT).tolist()
        self._has_transparency = bool(transparent_indices)
        self._can_skip = self._has_transparency or len(table.colors) < MAX_COLORS
        self._plan = ScanPlan(
            space.to_points(table.colors),
            table.colors >= OPAQUE,
            next(iter(transparent_indices), None),
            params,
        )

    def iter_remapped_frames(self, raster: Raster) -> Iterator[RemappedFrame]:
        frame_pixels = raster.width * raster.height
        max_count = min(max(_CHUNK_PIXELS // frame_pixels, 1), _MAX_CHUNK_FRAMES)
        chunk_length = math.ceil(raster.frame_count / math.ceil(raster.frame_count / max_count))
        source = _iter_source_frames(raster.iter_frames(), self._has_transparency)
        window: list[_SourceFrame] = []
        canvas, min_density = None, self._params.min_density
        while window := window + list(
            islice(source, chunk_length + tuning.LOOKAHEAD_FRAMES - len(window))
        ):
            count = min(chunk_length, len(window))
            if canvas is None and count > 1 and window[1].is_changed.mean() < min_density:
                count = 1  # The first frame would widen the area that the others are scanned in.
            area = self._find_changed_area(window[:count])
            if raster.frame_count == 1 or _measure_density(window[:count], area) >= min_density:
                frames = self._scan_chunk(window, count, area, canvas)
            else:
                frames = self._update_changed_pixels(window, count, canvas)
            for frame, (indices, coded) in zip(window[:count], frames, strict=True):
                yield RemappedFrame(indices, frame.duration, coded)
                canvas = indices
            del window[:count]

    def _find_changed_area(self, frames: list[_SourceFrame]) -> Area:
        is_changed = np.full(frames[0].pixels.shape, self._has_transparency)
        for frame in frames:
            is_changed |= frame.is_changed
        return find_bounding_box(is_changed)

    def _scan_chunk(
        self, window: list[_SourceFrame], count: int, area: Area, canvas: Uint8Array | None
    ) -> Iterator[tuple[Uint8Array, CodedFrame | None]]:
        """Remap the first `count` frames of `window`, which differ from `canvas` only in `area`."""
        height, width = window[0].pixels[area].shape
        strip_count = min(math.ceil(height * width / self._params.max_strip_length), height)
        source = ScanInput(count, height, width, math.ceil(height / strip_count))
        frames = [frame.pixels[area] for frame in window]
        masks = []
        for index, pixels in enumerate(frames[:count]):
            is_first = canvas is None and index == 0
            source.flags[index, : pixels.size] = self._build_flags(window[index], area, is_first)
            masks.append(
                compute_texture_mask(pixels, self._params.mask_power, tuning.LZW_MASK_SIGMA)
            )

        def store_band(rows: slice) -> None:
            span = slice(rows.start * width, rows.stop * width)
            updates = [(slice(None), pixels[rows].reshape(-1)) for pixels in frames]
            for index, targets in iter_targets_backward(
                updates, span.stop - span.start, self._params
            ):
                if index < count:
                    self._lock_fills(updates[index][1], targets, source.flags[index, span])
                    weights = targets.weights * masks[index][rows].reshape(-1)
                    source.store_targets(index, span, targets.points, weights / MASK_SCALE)

        map_in_parallel(store_band, iter_row_spans((height, width)))
        result = scan_frames(source, None if canvas is None else canvas[area], self._plan)
        for area_indices, strips in zip(*result, strict=True):
            indices = (
                np.empty(window[0].pixels.shape, np.uint8) if canvas is None else canvas.copy()
            )
            indices[area] = area_indices
            yield indices, CodedFrame((area[1].start, area[0].start, width, height), strips)

    def _build_flags(self, frame: _SourceFrame, area: Area, is_first: bool) -> Uint8Array:
        is_transparent = (frame.pixels[area] == TRANSPARENT) & self._has_transparency
        is_visible = ~is_transparent
        flags: Uint8Array = np.uint8(PixelFlag.TRANSPARENT) * is_transparent
        flags |= np.uint8(PixelFlag.STILL) * (is_visible & ~frame.is_changed[area])
        if is_first or frame.is_redrawn or not self._can_skip:
            flags |= np.uint8(PixelFlag.REDRAWN) * is_visible
        return flags.reshape(-1)

    def _lock_fills(self, colors: Pixels, targets: PixelTargets, flags: Uint8Array) -> None:
        """Update `targets` and `flags` where one of `colors` is a lockable entry."""
        if self._is_lockable.any():
            entry_indices, is_exact = self._matcher.exact_lookup.find_indices(colors)
            locked = np.flatnonzero(is_exact & self._is_lockable.take(entry_indices))
            flags[locked] |= np.uint8(PixelFlag.LOCKED)
            targets.points[:, locked] = self._plan.entries.take(entry_indices[locked], axis=1)

    def _update_changed_pixels(
        self, window: list[_SourceFrame], count: int, canvas: Uint8Array | None
    ) -> Iterator[tuple[Uint8Array, CodedFrame | None]]:
        """Scattered changes and text form few strings, so each drawn pixel is charged a code."""
        shape = window[0].pixels.shape
        frames = [np.empty(shape, np.uint8) for _ in range(count)]

        def update_band(rows: slice) -> None:
            updates: list[tuple[Labels, Pixels]] = []
            for frame in window:
                positions = np.flatnonzero(frame.is_changed[rows])
                updates.append((positions, frame.pixels[rows].take(positions)))
            targets = dict(iter_targets_backward(updates, frames[0][rows].size, self._params))
            previous = canvas
            for index, frame_indices in enumerate(frames):
                positions, colors = updates[index]
                indices = self._matcher.map_to_indices(colors)
                if previous is not None:
                    frame_indices[rows] = previous[rows]
                    old_indices = previous[rows].take(positions)
                    indices = self._choose_drawn_indices(old_indices, indices, targets[index])
                frame_indices[rows].put(positions, indices)
                previous = frame_indices

        for rows in iter_row_spans(shape, _UPDATE_BAND_PIXELS):
            update_band(rows)
        return ((indices, None) for indices in frames)

    def _choose_drawn_indices(
        self, old_indices: Uint8Array, indices: Uint8Array, targets: PixelTargets
    ) -> Uint8Array:
        old_errors, errors = (
            ((self._plan.entries.take(labels, axis=1) - targets.points) ** 2).sum(axis=0)
            for labels in (old_indices, indices)
        )
        draw_cost = (1 + tuning.DRAW_COST) * self._params.code_cost
        is_drawn = targets.weights * (old_errors - errors) > draw_cost
        is_drawn |= self._is_lockable.take(indices)  # A fill shows any trail.
        is_drawn |= ~self._plan.is_opaque.take(old_indices)
        return np.where(is_drawn, indices, old_indices)


def _iter_source_frames(frames: Iterator[Frame], has_transparency: bool) -> Iterator[_SourceFrame]:
    previous = None
    for pixels, duration in frames:
        is_changed = np.ones(pixels.shape, bool) if previous is None else pixels != previous
        is_redrawn = has_transparency and bool((is_changed & (pixels == TRANSPARENT)).any())
        yield _SourceFrame(pixels, duration, is_changed, is_redrawn)
        previous = pixels


def _measure_density(frames: list[_SourceFrame], area: Area) -> float:
    """Return the fraction of `area` that both changes and differs from its left neighbor."""
    detail_count = pixel_count = 0
    for frame in frames:
        pixels, is_changed = frame.pixels[area][::4], frame.is_changed[area][::4]
        detail_count += int(np.count_nonzero(is_changed[:, 1:] & (pixels[:, 1:] != pixels[:, :-1])))
        pixel_count += pixels.size
    return detail_count / pixel_count
