"""Giving every pixel of every frame an index into a color table."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from quantize.arrays import (
    BLOCK_SIZE,
    Floats,
    Labels,
    Mask,
    Uint8Array,
    iter_row_spans,
    repeat_pixels,
    sum_by_label,
)
from quantize.color.pixels import MAX_COLORS, OPAQUE, Pixels
from quantize.color.spaces import SPACES, ColorSpace
from quantize.engine.color_index import ColorIndex
from quantize.engine.distinct import THREAD_SPAN_PIXELS
from quantize.engine.fit.order import find_smooth_order
from quantize.engine.histogram import Histogram
from quantize.engine.matching import Matcher
from quantize.model.frames import FrameStore
from quantize.model.lzw import BITS_PER_CODE, CodedFrame
from quantize.model.methods import DEFAULT_DITHER_METHOD, RateModel
from quantize.model.palette import ColorTable
from quantize.model.params import DitherParams, EncodeParams, LzwParams
from quantize.model.raster import Frame, IndexedImage, Raster, Tags
from quantize.model.spool import SpooledList
from quantize.parallel import map_in_parallel, prefetch_items

# Small frames are dithered several at a time, which makes the vector steps long enough.
_BATCH_PIXELS = 1 << 20


class Remapped(NamedTuple):
    frames: Sequence[Uint8Array]
    """(h, w) indices into `table`."""
    durations: list[float]
    table: ColorTable
    counts: Labels
    """The number of pixels that have each index."""
    dither_method: str | None = None
    rate_model: RateModel | None = None
    rd_lambda: float = 0
    """The squared error that was accepted to save one bit."""
    cells: Mask | None = None
    """If set, only these cells were dithered."""
    coded_frames: Sequence[CodedFrame | None] = ()
    input_color_count: int | None = None
    """The number of distinct colors of the original, if the remap determined it."""

    def enlarge_frames(self, scale: int) -> "Remapped":
        """Return the result with each pixel repeated `scale` times along both axes."""
        if scale == 1:
            return self
        frames = FrameStore(repeat_pixels(frame, scale) for frame in self.frames)
        counts = self.counts * scale**2
        return self._replace(frames=frames, counts=counts, rate_model=None, coded_frames=())

    def to_indexed(self, tags: Tags) -> IndexedImage:
        return IndexedImage(
            self.frames,
            self.durations,
            self.table.output_rgba,
            tags,
            uses_paeth=self.rate_model is RateModel.PAETH,
            is_sealed=self.table.is_sealed,
            codes=self.table.codes,
            device_rgba=self.table.device_rgba,
            coded_frames=self.coded_frames,
        )


def remap_raster(
    raster: Raster,
    histogram: Histogram,
    table: ColorTable,
    params: EncodeParams,
    space_name: str,
    min_region_size: int = 1,
    get_color_index: Callable[[], ColorIndex] | None = None,
) -> Remapped:
    """Give every pixel its nearest entry in the space `space_name`, or one that dithering picks.

    `get_color_index` returns the cached index of the first frame of `raster`.
    """
    dither, space, hue_matcher, mixtures = params.dither, SPACES[space_name], None, None
    if not table.is_fitted and space_name != "rgb" and table.colors.max() >= OPAQUE:
        from quantize.engine.fixed_palette.adapt import adapt_to_palette

        raster, hue_matcher, mixtures = adapt_to_palette(raster, table.colors, dither)
    if table.tiling:
        return _remap_tiles(raster, histogram, table, dither, space_name)
    if params.lzw:
        return _remap_for_lzw(raster, histogram, table, params.lzw)
    if dither is None:
        rd_lambda, penalties = _compute_entropy_penalties(histogram, table, space, params)
        matcher = hue_matcher or Matcher(table.colors, space, penalties)
        # Adapting to a fixed palette changes the pixels.
        is_indexable = raster.frame_count == 1 and table.is_fitted
        color_index = get_color_index() if get_color_index and is_indexable else None
        remapped = _remap_to_nearest(raster, table, matcher, color_index)
        if min_region_size > 1:
            remapped = _merge_regions(raster, remapped, space, min_region_size)
        input_color_count = color_index.color_count if color_index else None
        return remapped._replace(rd_lambda=rd_lambda, input_color_count=input_color_count)
    from quantize.engine.dither.ditherer import Ditherer

    # Paeth residuals and refinement both need similar colors at adjacent indices.
    if dither.rate_model is RateModel.PAETH or (dither.rate_model and dither.is_refined):
        table = table.select_entries(find_smooth_order(table.colors, table.fixed_count))
    ditherer = Ditherer(table, dither, histogram, raster.pixel_count, mixtures)
    if dither.is_local:
        remapped = _remap_in_cells(raster, table, space, ditherer.map_to_indices)
    else:
        remapped = _remap_in_batches(raster, table, ditherer.map_to_indices)
    return remapped._replace(
        dither_method=dither.method, rate_model=dither.rate_model, rd_lambda=ditherer.rd_lambda
    )


def remove_unused_entries(
    frames: Sequence[Uint8Array],
    durations: list[float],
    table: ColorTable,
    coded_frames: Sequence[CodedFrame | None] = (),
) -> Remapped:
    """Drop the entries that are neither used nor fixed."""
    counts = np.zeros(MAX_COLORS, np.intp)
    for frame in frames:
        bands = [frame[rows] for rows in iter_row_spans(frame.shape, THREAD_SPAN_PIXELS)]
        counts += sum(map_in_parallel(_count_indices, bands))
    kept = np.flatnonzero((counts > 0) | (np.arange(MAX_COLORS) < table.fixed_count))
    if len(kept) < len(table.colors):
        new_indices = np.zeros(MAX_COLORS, np.uint8)
        new_indices[kept] = np.arange(len(kept))
        frames = FrameStore(_renumber_indices(frame, new_indices) for frame in frames)
        renumbered = SpooledList[CodedFrame | None]()
        for coded in coded_frames:
            renumbered.append(coded and coded.renumber_indices(new_indices), _count_bytes(coded))
        coded_frames = renumbered
    table = table.select_entries(kept)
    return Remapped(frames, durations, table, counts[kept], coded_frames=coded_frames)


def _remap_for_lzw(
    raster: Raster, histogram: Histogram, table: ColorTable, params: LzwParams
) -> Remapped:
    from quantize.engine.lzw.animation import LzwRemapper

    frames, durations, coded_frames = FrameStore(), [], SpooledList[CodedFrame | None]()
    for frame in LzwRemapper(table, params, histogram).iter_remapped_frames(raster):
        frames.append(frame.indices)
        durations.append(frame.duration)
        coded_frames.append(frame.coded, _count_bytes(frame.coded))
    is_dithered = params.strength > 0 and any(coded_frames)
    return remove_unused_entries(frames, durations, table, coded_frames)._replace(
        dither_method=DEFAULT_DITHER_METHOD if is_dithered else None,
        rate_model=RateModel.LZW,
        rd_lambda=params.code_cost / BITS_PER_CODE,
    )


def _remap_tiles(
    raster: Raster,
    histogram: Histogram,
    table: ColorTable,
    dither: DitherParams | None,
    space_name: str,
) -> Remapped:
    from quantize.engine.tiles.remap import TileRemapper

    frames, durations = FrameStore(), []
    for indices, duration in TileRemapper(table, space_name, dither, histogram).iter_frames(raster):
        frames.append(indices)
        durations.append(duration)
    remapped = remove_unused_entries(frames, durations, table)
    return remapped._replace(dither_method=dither.method if dither else None)


def _merge_regions(
    raster: Raster, remapped: Remapped, space: ColorSpace, min_size: int
) -> Remapped:
    from quantize.engine.regions import merge_small_regions

    frames = FrameStore(
        merge_small_regions(pixels, indices, remapped.table.colors, space, min_size)
        for (pixels, _), indices in zip(raster.iter_frames(), remapped.frames, strict=True)
    )
    return remove_unused_entries(frames, remapped.durations, remapped.table)


def _compute_entropy_penalties(
    histogram: Histogram, table: ColorTable, space: ColorSpace, params: EncodeParams
) -> tuple[float, Floats | None]:
    """Return the absolute lambda, and lambda * code length for each entry.

    This is entropy-constrained vector quantization (Chou, Lookabaugh and Gray, 1989).
    """
    if not params.entropy_lambda:
        return 0, None
    from quantize.engine.dither.rate_distortion import compute_mean_error

    rd_lambda = params.entropy_lambda * compute_mean_error(table.colors, histogram, space)
    labels = Matcher(table.colors, space).find_nearest(histogram.colors)
    # A flat pixel continues a run, so it costs almost no bits with any entry.
    counts = sum_by_label(labels, histogram.counts - histogram.flat_counts, len(table.colors)) + 1
    return rd_lambda, rd_lambda * np.log2(counts.max() / counts)


def _remap_to_nearest(
    raster: Raster, table: ColorTable, matcher: Matcher, color_index: ColorIndex | None
) -> Remapped:
    """Only the pixels that change are looked up."""
    frames, durations = FrameStore(), []
    previous_pixels: Pixels | None = None
    source = raster.iter_frames()
    for pixels, duration in prefetch_items(source) if raster.frame_count > 1 else source:
        changed = None if previous_pixels is None else np.flatnonzero(pixels != previous_pixels)
        if changed is None or 2 * len(changed) > pixels.size:
            indices = matcher.map_to_indices(pixels, color_index)
        else:
            indices = indices.copy()
            indices.put(changed, matcher.map_to_indices(pixels.take(changed)))
        frames.append(indices)
        durations.append(duration)
        previous_pixels = pixels
    return remove_unused_entries(frames, durations, table)


def _remap_in_cells(
    raster: Raster,
    table: ColorTable,
    space: ColorSpace,
    map_to_indices: Callable[[Pixels], Uint8Array],
) -> Remapped:
    from quantize.engine.dither.cells import dither_cells, find_error_cells

    pixels, duration = next(raster.iter_frames())
    indices = Matcher(table.colors, space).map_to_indices(pixels)
    cells = find_error_cells(pixels, indices, table.colors)
    dither_cells(pixels, indices, cells, map_to_indices)
    return remove_unused_entries([indices], [duration], table)._replace(cells=cells)


def _remap_in_batches(
    raster: Raster, table: ColorTable, map_to_indices: Callable[[Pixels], Uint8Array]
) -> Remapped:
    """`map_to_indices` takes (count, h, w) pixels."""
    frames, durations = FrameStore(), []
    previous_pixels = None
    batches = _iter_batches(raster)
    for batch in prefetch_items(batches) if raster.frame_count > 1 else batches:
        images = batch[0].pixels[None] if len(batch) == 1 else np.stack([f.pixels for f in batch])
        for frame, indices in zip(batch, map_to_indices(images), strict=True):
            if previous_pixels is not None:  # An unchanged pixel keeps its index, or it flickers.
                indices += (frames[-1] - indices) * (frame.pixels == previous_pixels)
            frames.append(indices)
            durations.append(frame.duration)
            previous_pixels = frame.pixels
    return remove_unused_entries(frames, durations, table)


def _iter_batches(raster: Raster) -> Iterator[list[Frame]]:
    frames = raster.iter_frames()
    while batch := list(islice(frames, max(1, _BATCH_PIXELS // (raster.width * raster.height)))):
        yield batch


def _count_bytes(coded: CodedFrame | None) -> int:
    return sum(strip.nbytes for strip in coded.strips) if coded else 0


def _count_indices(indices: Uint8Array) -> Labels:
    """Pillow counts many bytes several times faster than bincount, which widens them first."""
    if indices.size < BLOCK_SIZE // 2:
        return np.bincount(indices.reshape(-1), minlength=MAX_COLORS)
    return np.array(Image.fromarray(indices).histogram())


def _renumber_indices(frame: Uint8Array, new_indices: Uint8Array) -> Uint8Array:
    result = np.empty_like(frame)
    for rows in iter_row_spans(frame.shape):
        new_indices.take(frame[rows], out=result[rows], mode="wrap")
    return result
