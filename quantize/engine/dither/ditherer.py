"""Dithering images to one palette with given DitherParams, by the fastest engine that applies."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from quantize.arrays import Floats, Uint8Array
from quantize.color.pixels import (
    HALF_ALPHA,
    TRANSPARENT,
    Pixels,
    has_alpha,
    has_translucent,
    threshold_alpha,
)
from quantize.color.spaces import MIXING_SPACES, SPACES, ColorSpace
from quantize.engine import tuning
from quantize.engine.dither.comparisons import (
    CandidateComparison,
    EntryComparison,
    ExhaustiveComparison,
)
from quantize.engine.dither.ordered import dither_ordered
from quantize.engine.dither.partition import diffuse_in_tiles
from quantize.engine.dither.rate_distortion import (
    RateDistortionSearch,
    compute_lambda_factors,
    compute_mean_error,
)
from quantize.engine.dither.searches import (
    BruteForceSearch,
    LookupTableSearch,
    MixtureSearch,
    SubpaletteSearch,
)
from quantize.engine.dither.sparse import diffuse_sparse, is_sparse
from quantize.engine.dither.wavefront import DiffusionPlan, EntrySearch, diffuse_error
from quantize.engine.fit.fills import find_lockable_entries
from quantize.engine.fixed_palette.mixtures import MixtureTable
from quantize.engine.histogram import Histogram
from quantize.kmeans.nearest import find_nearest_centers, to_homogeneous
from quantize.model.methods import KERNELS, ORDERED_METHODS, Kernel, RateModel
from quantize.model.palette import ColorTable
from quantize.model.params import DitherParams

# From this many pixels and entries, a lookup table saves more time than it takes to fill.
_MIN_LOOKUP_PIXELS = 1 << 20
_MIN_LOOKUP_ENTRIES = 5
# From this many pixels and entries, CandidateComparison is faster than ExhaustiveComparison.
_MIN_CANDIDATE_PIXELS = 1 << 16
_MIN_CANDIDATE_ENTRIES = 64
# With less work in a vector step, a second thread loses more time to the GIL than it saves.
_COMPARISONS_PER_STEP = 1 << 18
_MAX_MIDPOINT_ENTRIES = 64
_TILE_SIZE = (192, 64)
_STRIP_ROWS = 128
_NO_DIFFUSION = Kernel((), 1)


class Ditherer:
    """Dithers any number of images that have this histogram and `pixel_count` pixels in all."""

    def __init__(
        self,
        table: ColorTable,
        params: DitherParams,
        histogram: Histogram,
        pixel_count: int,
        mixtures: MixtureTable | None = None,
    ) -> None:
        self._params = params
        palette, space = table.colors, (SPACES | MIXING_SPACES)[params.space]
        diffuses_alpha = has_translucent(palette)
        strength, clamp = np.array(params.strength[: 3 + diffuses_alpha]), None
        if mixtures:  # A proportion's error is bounded by itself.
            strength = np.full(len(palette), params.strength[0])
        elif params.is_clamped:
            clamp = _compute_error_clamp(palette, space, diffuses_alpha)
        is_lockable = np.ones(len(palette), bool)
        if params.rate_model:
            is_lockable = find_lockable_entries(table, histogram)
        plan = self._plan = DiffusionPlan(
            palette=palette,
            space=space,
            has_alpha=diffuses_alpha,
            kernel=KERNELS.get(params.method, _NO_DIFFUSION),
            strength=strength,
            clamp=clamp,
            is_lockable=is_lockable,
            mixtures=mixtures,
            subpalette_count=table.tiling.subpalette_count if table.tiling else 1,
        )
        self.rd_lambda = 0.0
        """The squared error that one bit is worth in a smooth area."""
        self._build_search: Callable[[], EntrySearch]
        if params.rate_model:
            error_space = SPACES.get(params.space, SPACES["perceptual"])
            base_lambda = tuning.BASE_LAMBDA * compute_mean_error(palette, histogram, error_space)
            self.rd_lambda = params.rd_lambda * base_lambda
            self._comparison = _choose_comparison(plan, params, histogram, pixel_count)
            self._build_search = partial(
                RateDistortionSearch, self._comparison, params.rate_model, self.rd_lambda
            )
        elif mixtures:
            self._build_search = partial(MixtureSearch, plan)
        elif (
            pixel_count >= _MIN_LOOKUP_PIXELS
            and len(palette) >= _MIN_LOOKUP_ENTRIES
            and not diffuses_alpha
        ):
            self._build_search = cache(partial(LookupTableSearch, plan))
        else:
            self._build_search = cache(partial(BruteForceSearch, plan))

    def map_to_indices(self, images: Pixels, subpalettes: Uint8Array | None = None) -> Uint8Array:
        """Return the indices of (count, h, w) `images`, each within its one of `subpalettes`."""
        plan, params = self._plan, self._params
        if not plan.has_alpha and plan.palette.min() == TRANSPARENT and has_alpha(images):
            images = threshold_alpha(images, HALF_ALPHA)  # Or a faint shadow would become opaque.
        if params.method in ORDERED_METHODS:
            return dither_ordered(images, plan, params.method, params.strength[0])
        if subpalettes is not None:
            return diffuse_error(images, plan, SubpaletteSearch(plan), subpalettes)
        if params.rate_model:
            # A large lambda makes long runs, and a tile border would show where it cuts them.
            if params.is_refined:
                tile_size = images.shape[2], _STRIP_ROWS
            elif params.rd_lambda <= tuning.MILD_LAMBDA:
                tile_size = _TILE_SIZE
            else:
                tile_size = images.shape[2], images.shape[1]
            lambda_factors = compute_lambda_factors(images)
            lane_count = _COMPARISONS_PER_STEP // self._comparison.entry_count
            return diffuse_in_tiles(
                images, plan, self._build_search, lambda_factors, tile_size, lane_count
            )
        if not plan.mixtures and is_sparse(images, plan):
            return diffuse_sparse(images, plan)
        return diffuse_error(images, plan, self._build_search())


def _choose_comparison(
    plan: DiffusionPlan, params: DitherParams, histogram: Histogram, pixel_count: int
) -> EntryComparison:
    assert params.rate_model
    if (
        params.rate_model is RateModel.PAETH
        and params.rd_lambda <= tuning.MILD_LAMBDA
        and not params.is_refined  # Every entry is worth its time in a search for fewer bytes.
        and pixel_count >= _MIN_CANDIDATE_PIXELS
        and len(plan.palette) >= _MIN_CANDIDATE_ENTRIES
        and not has_alpha(plan.palette)
    ):
        comparison = CandidateComparison(plan)
        if comparison.try_subdividing_grid(histogram):
            return comparison
    return ExhaustiveComparison(plan, params.rate_model)


def _compute_error_clamp(palette: Pixels, space: ColorSpace, diffuses_alpha: bool) -> Floats:
    """Return, for each axis, the largest error that mixing two entries requires.

    More error accumulates only where a color is outside the palette's gamut, and would smear into
    the areas after it.
    """
    visible = palette if diffuses_alpha else palette[palette != TRANSPARENT]
    entries = space.to_points(visible, diffuses_alpha)
    partners = entries[:, :: -(-entries.shape[1] // _MAX_MIDPOINT_ENTRIES)]
    midpoints = ((entries[:, :, None] + partners[:, None, :]) / 2).reshape(len(entries), -1)
    errors = midpoints - entries[:, find_nearest_centers(to_homogeneous(midpoints), entries.T)]
    clamp: Floats = np.float32(tuning.ERROR_CLAMP_FACTOR) * np.abs(errors).max(axis=1)
    return clamp
