"""SSIMULACRA2 (Jon Sneyers, Cloudinary): 100 is identical, 90 visually lossless, 50 medium.

Each of the three XYB planes, at six scales, gives three error maps (1 - SSIM, added edges, lost
edges), each pooled by two norms. A weighted sum of the 108 numbers is mapped to the score.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Floats, Labels, Mask, compute_cube_root, iter_spans, multiply_matrices
from quantize.color.pixels import Pixels, get_channels, has_alpha
from quantize.color.spaces import SRGB_TO_LINEAR, decode_srgb
from quantize.engine.blur import Blur
from quantize.engine.distinct import group_values
from quantize.engine.runs import map_runs
from quantize.parallel import map_in_parallel

# The published weights. Each row is one scale: the three maps' 1-norms, then their 4-norms.
_WEIGHTS = np.array(
    [
        # X (red-green)
        [0, 0.000737661, 0, 0, 0.000779348, 0],
        [0, 0.000437116, 0, 1.10417, 0.000662848, 0.000152316],
        [0, 0.00164064, 0, 1.84225, 11.4412, 0],
        [0.000798911, 0.000176816, 0, 1.87876, 10.9491, 0],
        [0.000728935, 0.967794, 0, 0.000140034, 0.998177, 0.000319498],
        [0.000455099, 0, 0, 0.00136488, 0, 0],
        # Y (lightness)
        [0, 0, 0, 7.46689, 0, 17.4458],
        [0.00062356, 0, 0, 6.68368, 0.000377244, 1.02789],
        [225.205, 0, 0, 19.2132, 0.00114015, 0.00123776],
        [176.393, 0, 0, 24.433, 0.285208, 0.000448544],
        [0, 0, 0, 34.7791, 44.8356, 0],
        [0, 0, 0, 0, 0, 0],
        # B (blue-yellow)
        [0, 0.000868056, 0, 0, 0, 0],
        [0, 0.000531319, 0, 0.000165338, 0, 0],
        [0, 0, 0, 0.000417917, 0.00172908, 0],
        [0.0020827, 0, 0, 8.82698, 23.1924, 0],
        [95.108, 0.986398, 0.983438, 0.00122864, 171.267, 0.980786],
        [0, 0, 0, 0.000513006, 0, 0.000108541],
    ]
)
# A map with a weight up to this changes the score by less than 0.02, and is skipped.
_NEGLIGIBLE_WEIGHT = 0.003
_MAX_SCALE_COUNT = 6
_MIN_SIDE_PIXELS = 8
_SSIM_C2 = np.float32(0.0009)
# sRGB gray levels, from 0 to 1, over which images with alpha are composited.
_BACKDROPS = (0.9, 0.1)

# Linear RGB to LMS cone responses, and the cube roots of those to XYB.
_OPSIN = np.array(
    [[0.30, 0.622, 0.078], [0.23, 0.692, 0.078], [0.24342269, 0.20476744, 0.55180987]], np.float32
)
_OPSIN_BIAS = np.float32(0.0037930733)
_XYB = np.array([[7, -7, 0], [0.5, 0.5, 0], [-0.5, -0.5, 1]], np.float32)
_XYB_OFFSET = np.array([[0.42], [0.01 - _OPSIN_BIAS ** (1 / 3)], [0.55]], np.float32)

_BAND_PIXELS = 1 << 17
_MIN_BAND_ROWS = 48
# Unchanged columns are skipped in strips of this many pixels.
_STRIP_WIDTH = 16
# A difference up to this is float32 rounding noise, and counts as unchanged.
_CHANGE_EPSILON = 2e-6
# The original's XYB planes may be cached up to this size, at about 11 bytes per pixel.
_MAX_CACHED_PIXELS = 26_000_000
_MAX_LOSSY_SCORE = 99.999
VISUALLY_LOSSLESS_SCORE = 90


def _build_blur_taps(sigma: float = 1.5, radius: int = 5) -> Floats:
    """Return the taps of the metric's Gaussian: three cosines that sum to 0 at `radius`.

    This is the impulse response of the reference's recursive filter (Charalampidis, 2016).
    """
    harmonics = np.array([1, 3, 5])
    signs = np.array([1, -1, 1])
    frequencies = harmonics * np.pi / (2 * radius)
    sums = signs / np.tan(frequencies / 2)
    moments = signs * sums**2 / np.sin(frequencies)
    normal = np.cross(sums, moments)
    spectrum = np.exp(-((sigma * frequencies) ** 2) / 2) / radius
    amplitudes = np.linalg.solve(
        [sums, moments, normal], [1, radius**2 - sigma**2, normal @ spectrum]
    )
    taps: Floats = amplitudes @ np.cos(np.outer(frequencies, np.arange(1 - radius, radius)))
    return taps


_BLUR = Blur(_build_blur_taps())
_MARGIN = _BLUR.radius

_BandReader = Callable[[slice, Labels], tuple[Floats, Floats]]
"""Maps (rows, plane indices) to the band's (3, rows, w) LMS and (planes, rows, w) XYB values."""


class Scorer:
    """Scores any number of results against one original."""

    def __init__(
        self, original: Pixels, use_cache: bool = False, is_converted: bool = False
    ) -> None:
        """With `use_cache`, the XYB planes of the (h, w) `original` are computed only once.

        `is_converted` means that `original` approximates the input, so no result scores 100.
        """
        self._is_converted = is_converted
        # The metric gives 100 to any image with a side under _MIN_SIDE_PIXELS, so those are tiled.
        self._repeats = [-(-_MIN_SIDE_PIXELS // side) for side in original.shape]
        self._original = self._tile_to_min_size(original)
        self._has_alpha = has_alpha(original)
        use_cache = use_cache and original.size <= _MAX_CACHED_PIXELS
        self._get_pyramid = cache(partial(_ReferencePyramid, self._original, use_cache))

    def list_backdrops(self, colors: Pixels) -> tuple[float, ...]:
        """Return the backdrops to score over. The light one is first: it shows shadows most."""
        return _BACKDROPS if self._has_alpha or has_alpha(colors) else _BACKDROPS[:1]

    def compute_score(self, indices: NDArray[np.integer], colors: Pixels) -> float:
        """Return the score of `colors[indices]`: with alpha, the lower over the two backdrops."""
        return min(
            self.score_over_backdrop(backdrop, indices, colors)
            for backdrop in self.list_backdrops(colors)
        )

    def score_over_backdrop(
        self, backdrop: float, indices: NDArray[np.integer], colors: Pixels
    ) -> float:
        indices = self._tile_to_min_size(indices)
        score = self._get_pyramid(backdrop).compute_score(indices, colors)
        if score > _MAX_LOSSY_SCORE:
            is_exact = not self._is_converted and np.array_equal(colors[indices], self._original)
            return 100.0 if is_exact else _MAX_LOSSY_SCORE
        return score

    def _tile_to_min_size(self, image: NDArray[np.integer]) -> NDArray[np.integer]:
        return np.tile(image, self._repeats) if max(self._repeats) > 1 else image


def compute_ssimulacra2(original: Pixels, distorted: Pixels) -> float:
    colors, indices = group_values(distorted.reshape(-1))
    return Scorer(original).compute_score(indices.reshape(distorted.shape), colors)


class _ReferencePyramid:
    """The original, composited over one backdrop, at each scale. Scales are built on first use."""

    def __init__(self, original: Pixels, use_cache: bool, backdrop: float) -> None:
        self._backdrop = backdrop
        self._use_cache = use_cache
        self._shapes = [original.shape]
        while len(self._shapes) < _MAX_SCALE_COUNT and min(self._shapes[-1]) >= _MIN_SIDE_PIXELS:
            self._shapes.append(tuple((side + 1) // 2 for side in self._shapes[-1]))
        # With fewer than six scales, the metric's own program reads consecutive rows of _WEIGHTS,
        # which gives lightness weights near zero. The score is the lower of that and the intended.
        scale_count = len(self._shapes)
        consecutive = _WEIGHTS[: 3 * scale_count].reshape(3, scale_count, 2, 3)
        intended = _WEIGHTS.reshape(3, _MAX_SCALE_COUNT, 2, 3)[:, :scale_count]
        weights = np.stack([consecutive, intended]).transpose(2, 0, 1, 3, 4)
        self._weights = np.where(weights > _NEGLIGIBLE_WEIGHT, weights, 0)
        """(scale, weighting, plane, norm, map)."""
        self._readers = [partial(_read_pixel_band, original, backdrop)]
        self._band_cache: dict[tuple[int, int], Floats] = {}

    def compute_score(self, indices: NDArray[np.integer], colors: Pixels) -> float:
        reader: _BandReader = partial(_read_indexed_band, indices, _to_lms(colors, self._backdrop))
        last_weighted_scale = np.flatnonzero(self._weights.any(axis=(1, 2, 3, 4)))[-1]
        totals = np.zeros(2)
        for scale in range(last_weighted_scale + 1):
            errors, reader = self._compare_scale(scale, reader)
            totals += errors
        # The coefficients are the published mapping from the weighted error to the score.
        total = 0.9562382616834844 * float(totals.max())
        total = (
            2.326765642916932 * total - 0.020884521182843837 * total**2 + 6.2484966e-05 * total**3
        )
        return float(100 - 10 * max(total, 0) ** 0.6276336467831387)

    def _compare_scale(
        self, scale: int, distorted_reader: _BandReader
    ) -> tuple[Floats, _BandReader]:
        """Return both weightings' errors at `scale`, and a reader of the next distorted scale."""
        height, width = self._shapes[scale]
        weights = self._weights[scale]
        planes = np.flatnonzero(weights.any(axis=(0, 2, 3)))
        is_first_use = len(self._readers) == scale + 1
        # LMS at the next scale: [0] is the distorted image and, on first use, [1] is the original.
        next_lms = np.empty((1 + is_first_use, 3, (height + 1) // 2, (width + 1) // 2), np.float32)

        def read_padded_band(reader: _BandReader, rows: slice, lms_out: Floats | None) -> Floats:
            """Return the zero-padded XYB strips of `rows`, and downsample them into `lms_out`."""
            top = max(rows.start - _MARGIN, 0)
            bottom = min(rows.stop + _MARGIN, height)
            lms, xyb = reader(slice(top, bottom), planes)
            if lms_out is not None:
                inner = lms[:, rows.start - top : rows.stop - top]
                _downsample_by_two(inner, lms_out[:, rows.start // 2 : (rows.stop + 1) // 2])
            row_count = rows.stop - rows.start + 2 * _MARGIN
            strip_count = -(-width // _STRIP_WIDTH) + 2
            padded = np.zeros((len(planes), row_count, strip_count, _STRIP_WIDTH), np.float32)
            first_row = top - rows.start + _MARGIN
            columns = slice(_STRIP_WIDTH, _STRIP_WIDTH + width)
            _join_strips(padded)[:, first_row : first_row + bottom - top, columns] = xyb
            return padded

        def sum_band_errors(rows: slice) -> Floats:
            original = self._band_cache.get((scale, rows.start))
            if original is None:
                lms_out = next_lms[1] if is_first_use else None
                original = read_padded_band(self._readers[scale], rows, lms_out)
                if self._use_cache:
                    self._band_cache[scale, rows.start] = original
            is_weighted = weights.any(axis=(0, 1))
            # The distorted band has no name here, so that _sum_error_maps can free it early.
            return _sum_error_maps(
                original, read_padded_band(distorted_reader, rows, next_lms[0]), width, is_weighted
            )

        band_rows = max(_BAND_PIXELS // width // 8 * 8, _MIN_BAND_ROWS)
        band_sums = map_in_parallel(sum_band_errors, iter_spans(height, band_rows))
        norms = np.sum(band_sums, axis=0) / (height * width)
        norms[:, 1] **= 0.25
        if is_first_use:
            self._readers.append(partial(_read_lms_band, next_lms[1]))
        errors = (weights[:, planes] * norms).sum(axis=(1, 2, 3))
        return errors, partial(_read_lms_band, next_lms[0])


@cache
def _build_composite_table(backdrop: float) -> Floats:
    """Return the linear light of each level over `backdrop`, indexed by 256 * alpha + level."""
    levels = np.arange(256) / 255
    composited = backdrop + (levels - backdrop) * levels[:, None]
    return decode_srgb(composited).astype(np.float32).ravel()


def _to_lms(pixels: Pixels, backdrop: float) -> Floats:
    """Return the (3, *pixels.shape) cone responses of `pixels` composited over `backdrop`."""
    flat_pixels = pixels.reshape(-1)
    if has_alpha(pixels):
        keys = np.array([flat_pixels, flat_pixels >> 8, flat_pixels >> 16])
        keys &= 255
        keys |= flat_pixels >> 24 << 8
        linear_rgb = _build_composite_table(backdrop).take(keys, mode="wrap")
    else:
        linear_rgb = SRGB_TO_LINEAR.take(get_channels(flat_pixels).T[:3], mode="wrap")
    lms = multiply_matrices(_OPSIN, linear_rgb)
    lms += _OPSIN_BIAS
    return lms.reshape(3, *pixels.shape)


def _to_xyb(lms: Floats, planes: Labels) -> Floats:
    """Convert (3, ...) `lms` to the XYB planes whose indices are in `planes`."""
    xyb = multiply_matrices(_XYB[planes], compute_cube_root(lms).reshape(3, -1))
    xyb += _XYB_OFFSET[planes]
    return xyb.reshape(len(planes), *lms.shape[1:])


def _read_lms_band(lms: Floats, rows: slice, planes: Labels) -> tuple[Floats, Floats]:
    return lms[:, rows], _to_xyb(lms[:, rows], planes)


def _read_pixel_band(
    pixels: Pixels, backdrop: float, rows: slice, planes: Labels
) -> tuple[Floats, Floats]:
    def convert_colors(colors: Pixels) -> Floats:
        lms = _to_lms(colors, backdrop)
        return np.concatenate([lms, _to_xyb(lms, planes)])

    values = map_runs(convert_colors, pixels[rows].reshape(-1)).reshape(-1, *pixels[rows].shape)
    return values[:3], values[3:]


def _read_indexed_band(
    indices: NDArray[np.integer], palette_lms: Floats, rows: slice, planes: Labels
) -> tuple[Floats, Floats]:
    table = np.concatenate([palette_lms, _to_xyb(palette_lms, planes)])
    values = table.take(indices[rows].astype(np.intp), axis=1, mode="wrap")
    return values[:3], values[3:]


def _downsample_by_two(lms: Floats, out: Floats) -> None:
    """Write the 2x2 means of (3, h, w) `lms` to `out`. An odd last row or column is duplicated."""
    row_pairs, column_pairs = lms.shape[1] // 2, lms.shape[2] // 2
    sums = np.empty((*out.shape[:2], lms.shape[2]), np.float32)
    np.add(lms[:, : 2 * row_pairs : 2], lms[:, 1::2], out=sums[:, :row_pairs])
    sums[:, row_pairs:] = 2 * lms[:, 2 * row_pairs :]
    np.add(sums[..., : 2 * column_pairs : 2], sums[..., 1::2], out=out[..., :column_pairs])
    out[..., column_pairs:] = 2 * sums[..., 2 * column_pairs :]
    out *= np.float32(0.25)


def _join_strips(strips: Floats) -> Floats:
    """Return a (..., strips * _STRIP_WIDTH) view of (..., strips, _STRIP_WIDTH) `strips`."""
    return strips.reshape(*strips.shape[:-2], -1)


def _sum_error_maps(original: Floats, distorted: Floats, width: int, is_weighted: Mask) -> Floats:
    """Return (planes, 2, 3) sums of the three error maps and of their fourth powers.

    `original` and `distorted` are (planes, rows, strips, _STRIP_WIDTH), padded on each side by
    _MARGIN rows and by one strip of zeros. `distorted` is overwritten. Sums for which the (2, 3)
    `is_weighted` is False may be skipped.
    """
    sums = np.zeros((len(distorted), 2, 3))
    # Working from the difference keeps float32 accurate where the images nearly agree. It also
    # allows unchanged strips to be dropped: far from any change, every map is zero.
    distorted -= original
    strips = _find_changed_strips(distorted)
    if not len(strips):
        return sums
    excess_columns = max((strips[-1] + 1) * _STRIP_WIDTH - width, 0)
    if len(strips) < distorted.shape[2] - 2:
        padded_strips = np.concatenate([[0], strips + 1, [0]])
        original = original.take(padded_strips, axis=2, mode="wrap")
        distorted = distorted.take(padded_strips, axis=2, mode="wrap")
    original_values, difference = _join_strips(original), _join_strips(distorted)

    def blur_planes(planes: Floats) -> Floats:
        return _BLUR(planes[..., _STRIP_WIDTH - _MARGIN : _MARGIN - _STRIP_WIDTH - excess_columns])

    # Buffers are reused through `out`, which invalidates their previous names.
    original_mean = blur_planes(original_values)
    mean_difference = blur_planes(difference)
    products = difference * difference
    difference_variance = blur_planes(products)
    distorted_values = np.add(difference, original_values, out=difference)
    np.multiply(original_values, distorted_values, out=products)
    covariance = blur_planes(products)
    distorted_mean = original_mean + mean_difference
    covariance -= original_mean * distorted_mean
    luminance_error = np.multiply(mean_difference, mean_difference, out=mean_difference)
    difference_variance -= luminance_error
    # SSIM's denominator is var(x) + var(y) + C2, and var(x) + var(y) = 2 cov(x, y) + var(y - x).
    denominator = np.add(covariance, covariance, out=covariance)
    denominator += difference_variance
    denominator += _SSIM_C2
    structure_error = np.divide(difference_variance, denominator, out=difference_variance)
    # |1 - SSIM|, where SSIM = (1 - luminance_error) * (1 - structure_error).
    ssim_error = np.multiply(luminance_error, structure_error, out=denominator)
    ssim_error -= luminance_error
    ssim_error -= structure_error
    np.abs(ssim_error, out=ssim_error)

    # edge_change = (1 + |y - mean(y)|) / (1 + |x - mean(x)|) - 1.
    inner = np.s_[:, _MARGIN:-_MARGIN, _STRIP_WIDTH : -_STRIP_WIDTH - excess_columns]
    original_edges = np.subtract(original_values[inner], original_mean, out=original_mean)
    np.abs(original_edges, out=original_edges)
    edge_change = np.subtract(distorted_values[inner], distorted_mean, out=luminance_error)
    np.abs(edge_change, out=edge_change)
    edge_change -= original_edges
    original_edges += 1
    edge_change /= original_edges
    edge_magnitude = np.abs(edge_change, out=structure_error)
    for map_index in np.flatnonzero(is_weighted.any(axis=0)).tolist():
        if map_index == 0:
            errors, factor = ssim_error, 1.0
        else:  # Added edges are (magnitude + change) / 2, and lost edges (magnitude - change) / 2.
            combine = np.add if map_index == 1 else np.subtract
            errors, factor = combine(edge_magnitude, edge_change, out=original_edges), 0.5
        errors = errors.reshape(len(sums), -1)
        if is_weighted[0, map_index]:
            sums[:, 0, map_index] = factor * errors.sum(axis=1)
        errors *= errors
        sums[:, 1, map_index] = factor**4 * np.einsum("pn,pn->p", errors, errors)
    return sums


def _find_changed_strips(difference: Floats) -> Labels:
    """Return the strips within 2 * _MARGIN columns of a change. 0 is the first non-padding one."""
    column_maxima = np.abs(_join_strips(difference)).max(axis=(0, 1))
    is_changed = column_maxima.reshape(-1, _STRIP_WIDTH) > _CHANGE_EPSILON
    is_affected = is_changed[1:-1].any(axis=1)
    is_affected |= is_changed[:-2, -2 * _MARGIN :].any(axis=1)
    is_affected |= is_changed[2:, : 2 * _MARGIN].any(axis=1)
    return np.flatnonzero(is_affected)
