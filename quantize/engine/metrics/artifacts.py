"""Local artifacts that a pooled score does not detect, measured over a white background.

Each distinct color and each distinct tile is measured once, so the time of a measurement follows
the variety in an image, not its area.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from quantize.arrays import Floats, Labels, Mask, Uint8Array, sum_by_label
from quantize.color.difference import compute_ciede2000
from quantize.color.pixels import PIXEL, Pixels, flatten_alpha, get_channels, has_alpha
from quantize.color.spaces import decode_srgb, to_cielab
from quantize.engine.distinct import group_values
from quantize.engine.metrics import pixel_classes
from quantize.engine.metrics.pixel_classes import classify_pixels, reduce_windows
from quantize.engine.runs import Scalar, find_runs, map_runs
from quantize.model.params import Artifacts
from quantize.parallel import lazy_property

# These four define the measures. Fewer solid or edge pixels than this are not measured.
_MIN_PIXEL_COUNT = 24
# The banding step is the highest that this many pixels reach.
CONTOUR_PIXEL_COUNT = 200
# A step is the difference between the mean errors of two adjacent squares with this side.
_SQUARE_SIDE = 4
_WHITE = 0xFFFFFFFF

_TILE_SIDE = 24
_TILE_MARGIN = pixel_classes.SMOOTH_RADIUS
_PADDED_TILE_SIDE = _TILE_SIDE + 2 * _TILE_MARGIN


class ColorSamples(NamedTuple):
    """Pixels of one class, with one sample for each distinct pair of a color and its entry."""

    positions: Labels
    """Into the flattened image."""
    colors: Pixels
    counts: Floats


class SolidSamples(NamedTuple):
    samples: ColorSamples
    groups: Labels
    """The samples of a group have one color over white."""
    lab: Floats
    """(3, n) CIELAB of that color, for each sample."""


class TileSamples(NamedTuple):
    """The distinct tiles that have smooth pixels, with their margins. Arrays are (n, h, w)."""

    corners: tuple[Labels, Labels]
    """The top and left of each tile's margin, into the padded image."""
    pixels: Pixels
    level_sums: NDArray[np.int16]
    is_smooth: Mask
    counts: Labels
    """(n,) occurrences of each tile."""


class Contours(NamedTuple):
    """Pixels at which the error has a step, in descending order of the step."""

    steps: Floats
    counts: Labels
    sides: Labels
    """(2, n) positions, into the flattened tiles, on the two sides of each step."""

    @property
    def banding_step(self) -> float:
        rank = np.searchsorted(self.counts.cumsum(), CONTOUR_PIXEL_COUNT)
        return float(self.steps[rank]) if rank < len(self.steps) else 0.0


class ArtifactSamples(NamedTuple):
    solids: SolidSamples
    edges: ColorSamples
    tiles: TileSamples


class ArtifactMeter:
    """Measures the quantized versions of one (h, w) image."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = np.ascontiguousarray(pixels)
        self._classes = classify_pixels(to_opaque(self._pixels))

    @lazy_property
    def samples(self) -> ArtifactSamples:
        """The samples for any result in which equal colors have equal indices."""
        return self._collect_samples(None)

    def measure_artifacts(
        self, indices: Uint8Array, palette: Pixels, is_dithered: bool
    ) -> Artifacts:
        solids, edges, tiles = self._collect_samples(indices) if is_dithered else self.samples
        solid_entries = palette[indices.take(solids.samples.positions)]
        tile_indices = _gather_tiles(indices, tiles.corners)
        return Artifacts(
            float(compute_solid_errors(solids, solid_entries).max(initial=0)),
            compute_edge_error(edges, palette[indices.take(edges.positions)]),
            find_contours(tiles, tile_indices, palette).banding_step,
        )

    def _collect_samples(self, indices: Uint8Array | None) -> ArtifactSamples:
        values, keys = self._pixels.reshape(-1), [] if indices is None else [indices.reshape(-1)]
        classes = self._classes.reshape(-1) & (pixel_classes.SOLID | pixel_classes.EDGE)
        starts, lengths = find_runs(values, classes, *keys)
        run_classes = classes.take(starts)

        def sample_class(class_bit: int) -> ColorSamples:
            runs = np.flatnonzero(run_classes & class_bit)
            positions = starts.take(runs)
            distinct, labels = group_values(values.take(positions))
            for key in keys:
                distinct, labels = group_values((labels << 8 | key.take(positions)).astype(PIXEL))
            samples = np.empty(len(distinct), np.intp)
            samples[labels] = positions
            return ColorSamples(samples, values[samples], sum_by_label(labels, lengths.take(runs)))

        solids = _group_solids(sample_class(pixel_classes.SOLID))
        return ArtifactSamples(solids, sample_class(pixel_classes.EDGE), self._find_tiles(indices))

    def _find_tiles(self, indices: Uint8Array | None) -> TileSamples:
        """A window of one color has a step only if it is dithered."""
        class_bit = pixel_classes.GRADIENT if indices is None else pixel_classes.SMOOTH
        inner = self._classes[_TILE_MARGIN:-_TILE_MARGIN, _TILE_MARGIN:-_TILE_MARGIN]
        row_count, column_count = (-(-side // _TILE_SIDE) for side in inner.shape)
        grid = np.zeros((row_count, _TILE_SIDE, column_count, _TILE_SIDE), bool)
        plane = grid.reshape(row_count * _TILE_SIDE, column_count * _TILE_SIDE)
        plane[: inner.shape[0], : inner.shape[1]] = inner & class_bit
        rows, columns = np.nonzero(np.any(np.any(grid, axis=1), axis=2))
        corners = rows * _TILE_SIDE, columns * _TILE_SIDE
        is_smooth = np.zeros((len(rows), _PADDED_TILE_SIDE, _PADDED_TILE_SIDE), bool)
        is_smooth[:, _TILE_MARGIN:-_TILE_MARGIN, _TILE_MARGIN:-_TILE_MARGIN] = grid[
            rows, :, columns
        ]
        pixels = _gather_tiles(self._pixels, corners)
        keys = [pixels, is_smooth] + ([] if indices is None else [_gather_tiles(indices, corners)])
        first_by_content: dict[tuple[bytes, ...], int] = {}
        firsts = [
            first_by_content.setdefault(tuple(key.tobytes() for key in tile_keys), tile_index)
            for tile_index, tile_keys in enumerate(zip(*keys, strict=True))
        ]
        kept, counts = np.unique(np.array(firsts, np.intp), return_counts=True)
        pixels = pixels[kept]
        corners = corners[0][kept], corners[1][kept]
        return TileSamples(corners, pixels, _sum_levels(pixels), is_smooth[kept], counts)


def to_opaque(pixels: Pixels) -> Pixels:
    """Return contiguous `pixels` composited over white."""
    if not has_alpha(pixels):
        return pixels
    flatten = partial(flatten_alpha, backdrop=_WHITE)
    return map_runs(flatten, pixels.reshape(-1)).reshape(pixels.shape)


def compute_solid_errors(solids: SolidSamples, entries: Pixels) -> Floats:
    """Return each sample's CIEDE2000 from the mean of its group's `entries`."""
    counts, groups = solids.samples.counts, solids.groups
    sums = np.array([sum_by_label(groups, counts * levels) for levels in _to_levels(entries)])
    means = (sums / sum_by_label(groups, counts))[:, groups]
    return compute_ciede2000(solids.lab, to_cielab(decode_srgb(means / 255)))


def compute_edge_error(edges: ColorSamples, entries: Pixels) -> float:
    """Return the RMS difference, in levels, between the samples and their `entries`."""
    if edges.counts.sum() < _MIN_PIXEL_COUNT:
        return 0.0
    errors_sq = ((_to_levels(entries) - _to_levels(edges.colors)) ** 2).mean(axis=0)
    return float(np.sqrt(np.average(errors_sq, weights=edges.counts)))


def find_contours(
    tiles: TileSamples, indices: Uint8Array, palette: Pixels, min_step: float = 0
) -> Contours:
    """Return the smooth pixels with a step over `min_step`, given the `indices` of the tiles."""
    scale, stride, half = 3 * _SQUARE_SIDE**2, _PADDED_TILE_SIDE, _SQUARE_SIDE // 2
    errors = (_sum_levels(palette).take(indices, mode="wrap") - tiles.level_sums).reshape(-1)
    for step in (1, stride):
        errors = reduce_windows(np.add, errors, _SQUARE_SIDE, step)
    # errors[i] is now the sum of the square whose top left is i.
    first = _TILE_MARGIN * (stride + 1)
    count = max(indices.size - 2 * first, 0)
    across, down = (
        np.abs(errors[start + _SQUARE_SIDE * step :][:count] - errors[start:][:count])
        for start, step in ((half * stride, 1), (half, stride))
    )
    steps = np.maximum(across, down)
    found = np.flatnonzero(
        (steps > int(scale * min_step)) & tiles.is_smooth.ravel()[first:][:count]
    )
    found = found[(-steps[found]).argsort(kind="stable")]
    positions, offsets = found + first, np.where(across[found] >= down[found], half, half * stride)
    sides = np.array([positions - offsets, positions + offsets])
    return Contours(steps[found] / scale, tiles.counts[positions // stride**2], sides)


def _group_solids(samples: ColorSamples) -> SolidSamples:
    opaque = to_opaque(samples.colors)
    groups = group_values(opaque)[1]
    is_kept = sum_by_label(groups, samples.counts)[groups] >= _MIN_PIXEL_COUNT
    samples = ColorSamples(
        samples.positions[is_kept], samples.colors[is_kept], samples.counts[is_kept]
    )
    lab = to_cielab(decode_srgb(_to_levels(samples.colors) / 255))
    return SolidSamples(samples, group_values(opaque[is_kept])[1], lab)


def _gather_tiles(image: NDArray[Scalar], corners: tuple[Labels, Labels]) -> NDArray[Scalar]:
    padded = np.pad(image, (0, _PADDED_TILE_SIDE))
    return sliding_window_view(padded, (_PADDED_TILE_SIDE, _PADDED_TILE_SIDE))[corners]


def _to_levels(colors: Pixels) -> Floats:
    """Return the (3, n) levels of `colors` over white."""
    return get_channels(to_opaque(colors)).T[:3].astype(np.float64)


def _sum_levels(pixels: Pixels) -> NDArray[np.int16]:
    red, green, blue, _ = np.moveaxis(get_channels(to_opaque(pixels)), -1, 0)
    sums: NDArray[np.int16] = red.astype(np.int16) + green + blue
    return sums
