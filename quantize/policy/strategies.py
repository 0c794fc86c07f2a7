"""The strategies and the limits of a job with a target."""

from __future__ import annotations

import math
from typing import NamedTuple

from quantize.color.pixels import OPAQUE
from quantize.context import EncodeContext
from quantize.engine import tuning
from quantize.engine.analysis import ImageAnalysis
from quantize.engine.fit.table import is_coarse_palette
from quantize.model.methods import ORDERED_METHODS, RateModel
from quantize.model.params import (
    Artifacts,
    EncodeParams,
    FineTuning,
    RefinePass,
    SearchRange,
    Strategy,
)
from quantize.model.settings import Target
from quantize.policy.dithering import choose_dither
from quantize.policy.params import build_lzw_params, can_use_lzw

# Up to this, a trial is so cheap that every strategy is tried.
_SMALL_IMAGE_PIXELS = 100_000


class StrategyList(NamedTuple):
    primary: list[Strategy]
    """The likeliest winner is first."""
    fallback: list[Strategy]
    """Tried only if no primary strategy meets the target."""


def list_strategies(context: EncodeContext, target: Target) -> StrategyList:
    settings, analysis = context.settings.dither, context.analysis
    uses_lzw = can_use_lzw(context, context.max_color_count)
    if analysis.is_video and uses_lzw:
        return StrategyList([_build_lzw_strategy(context, target)], [])
    if analysis.is_video and not settings.is_enabled:
        return StrategyList([_build_video_strategy(context)], [])
    nearest = _build_nearest_strategy(context, target)
    if settings.is_enabled is False:
        return StrategyList([nearest], [])
    if context.format.rate_model is None or settings.method in ORDERED_METHODS:
        dithered = [_build_dither_strategy(context, target, None)]
        return StrategyList(dithered if settings.is_enabled else [nearest, *dithered], [])

    is_large_photo = analysis.is_photo and context.original.pixel_count > _SMALL_IMAGE_PIXELS
    is_fast = context.settings.palette.effort.iteration_scale < 1
    if uses_lzw:
        dithered = [_build_lzw_strategy(context, target)]
    else:
        rate_models = _list_rate_models(context, is_large_photo)[: 1 if is_fast else None]
        dithered = [_build_dither_strategy(context, target, model) for model in rate_models]
    if _mixes_distant_hues(context):  # Counting bits would choose dots of wrong hues.
        mixed = _build_dither_strategy(context, target, None)
        return StrategyList([mixed] if settings.is_enabled else [nearest, mixed], dithered)
    if settings.is_enabled:
        return StrategyList(dithered, [])
    if is_large_photo:
        return StrategyList(dithered, [nearest])
    # One entry for each color keeps the repeats that glyphs and borders make.
    if is_fast or analysis.is_artwork:
        return StrategyList([nearest], dithered[-1:])
    return StrategyList([*dithered, nearest], [])


def choose_limits(context: EncodeContext, target: Target) -> Artifacts | None:
    """Return the limits on local artifacts, if the image has flat areas and its own palette."""
    analysis, quality = context.analysis, 80 if target.quality is None else target.quality
    has_flat_areas = not analysis.is_photo or analysis.has_translucency
    if context.settings.min_region_size > 1:
        return None  # It removes anti-aliasing on purpose.
    if not has_flat_areas or analysis.is_video or context.fixed_table or quality == 100:
        return None
    return Artifacts(*(limit * math.sqrt((100 - quality) / 20) for limit in tuning.LIMITS_AT_80))


def apply_limits(strategies: StrategyList, limits: Artifacts, target: Target) -> StrategyList:
    """Return `strategies` with palettes that are extended to meet `limits`."""

    def apply_to_strategy(strategy: Strategy) -> Strategy:
        return strategy._replace(
            build_params=lambda value: strategy.build_params(value)._replace(limits=limits)
        )

    # For a size, the fallback trades more error for bytes, which no limit allows.
    fallback = [] if target.quality is None else strategies.fallback
    return StrategyList(
        list(map(apply_to_strategy, strategies.primary)), list(map(apply_to_strategy, fallback))
    )


def build_entropy_strategy(params: EncodeParams, margin: float) -> Strategy:
    """Return the strategy that spends a quality's surplus `margin` by penalizing rare entries."""
    return Strategy(
        lambda entropy_lambda: params._replace(entropy_lambda=entropy_lambda),
        SearchRange(*tuning.ENTROPY_LAMBDA_RANGE, tuning.ENTROPY_LAMBDA_SLOPE),
        start=tuning.ENTROPY_LAMBDA_PER_MARGIN * margin,
    )


def append_refine_pass(
    context: EncodeContext, params: EncodeParams, lambda_scale: float, moves_entries: bool
) -> EncodeParams:
    """Return dithered `params` with one more pass, at `lambda_scale` times the usual lambda."""
    assert params.dither is not None
    base_lambda = _get_search_lambda(context.analysis)
    # A diffusion at the lowest lambda has a relative lambda of 0: it is after the best look.
    spare_lambda = params.dither.rd_lambda - tuning.RD_LAMBDA_RANGE[0]
    relative_lambda = lambda_scale * spare_lambda / base_lambda
    refine_pass = RefinePass(
        tuning.TARGET_DISTORTION,
        lambda_ratio=tuning.REFINE_LAMBDA_RATIO * lambda_scale,
        moves_entries=moves_entries,
        is_exhaustive=relative_lambda < tuning.MAX_EXHAUSTIVE_LAMBDA,
    )
    return params._replace(refine_passes=(*params.refine_passes, refine_pass))


def _mixes_distant_hues(context: EncodeContext) -> bool:
    table = context.fixed_table
    if table is None or table.is_fitted or table.colors.max() < OPAQUE:
        return False
    from quantize.engine.fixed_palette.tones import is_one_hue

    entries = table.colors[table.colors >= OPAQUE]
    return is_coarse_palette(entries) and not is_one_hue(entries)


def _list_rate_models(context: EncodeContext, is_large_photo: bool) -> list[RateModel]:
    """A PNG can also be stored unfiltered. Paeth does best with a large, reordered palette."""
    if context.format.rate_model is not RateModel.PAETH:
        return [RateModel.RUNS]
    if context.fixed_table is not None:
        return [RateModel.RUNS, RateModel.PAETH]
    is_icon = context.analysis.has_translucency and not context.analysis.is_artwork
    if (is_large_photo or is_icon) and context.max_color_count > tuning.MAX_RUN_MODEL_COLOR_COUNT:
        return [RateModel.PAETH]
    return [RateModel.PAETH, RateModel.RUNS]


def _get_search_lambda(analysis: ImageAnalysis) -> float:
    factor = tuning.TRANSLUCENT_LAMBDA_FACTOR if analysis.has_translucency else 1
    return factor * analysis.interpolate_value(tuning.SEARCH_LAMBDA)


def _round_color_count(context: EncodeContext, value: float) -> int:
    low, high = context.color_count_range
    return min(max(round(value), low), high)


def _estimate_color_count(context: EncodeContext, target: Target, slope: float) -> float:
    """Return the palette size with which a typical image meets `target`."""
    analysis = context.analysis
    color_count_at_80 = analysis.interpolate_value(tuning.COLOR_COUNT_AT_80)
    if analysis.has_translucency:
        color_count_at_80 = tuning.TRANSLUCENT_COLOR_COUNT_AT_80
    if target.quality is not None:
        return float(color_count_at_80 * (20 / max(100 - target.quality, 5)) ** (1 / slope))
    bits_per_pixel = 8 * (target.max_size or 0) / context.original.pixel_count
    relative_bits = min(bits_per_pixel / tuning.TYPICAL_BITS_PER_PIXEL, 3)
    color_count = 2 + tuning.TYPICAL_COLOR_COUNT * relative_bits**2
    # In artwork, a smaller fit saves few bytes while its limits are met.
    return max(color_count, color_count_at_80) if analysis.is_artwork else color_count


def _build_nearest_strategy(context: EncodeContext, target: Target) -> Strategy:
    """The variable is the palette size."""
    strategy = Strategy(
        lambda value: EncodeParams(_round_color_count(context, value)),
        SearchRange(*context.color_count_range, tuning.DITHER_SLOPE, is_integer=True),
        start=_estimate_color_count(context, target, tuning.NEAREST_SLOPE),
        uses_sample=context.original.frame_count > 1,  # A part of a screenshot misleads.
    )
    is_fitted = context.fixed_table is None or context.fixed_table.is_fitted
    if target.quality is None or context.format.rate_model is None or not is_fitted:
        return strategy
    is_large = context.original.pixel_count > 2 * _SMALL_IMAGE_PIXELS
    return strategy._replace(
        search_range=strategy.search_range._replace(slope=tuning.NEAREST_SLOPE),
        fine_tuning=FineTuning.ENTROPY,
        tolerance_factor=tuning.NEAREST_TOLERANCE_FACTORS[is_large],
    )


def _build_dither_strategy(
    context: EncodeContext, target: Target, rate_model: RateModel | None
) -> Strategy:
    """The variable is the palette size. Beyond the ends of that range, it scales lambda."""
    base_lambda, raster = _get_search_lambda(context.analysis), context.raster
    # For a size, the other cells are where bytes can be saved.
    is_local = (
        target.quality is not None
        and context.analysis.is_artwork
        and context.fixed_table is None
        and raster.frame_count == 1
        and raster.pixel_count > _SMALL_IMAGE_PIXELS
    )

    def build_params(value: float) -> EncodeParams:
        color_count = _round_color_count(context, value)
        rd_lambda = base_lambda * (color_count / value) ** (1 / tuning.LAMBDA_EXPONENT)
        dither = choose_dither(context, color_count, rate_model, rd_lambda)
        if dither and dither.is_refined and rate_model:
            dither = dither._replace(is_local=is_local)
        return EncodeParams(color_count, is_widened=True, dither=dither)

    low, high = context.color_count_range
    search_range = SearchRange(low, high, tuning.DITHER_SLOPE, is_integer=True)
    if rate_model:
        high_factor, low_factor = (
            (base_lambda / limit) ** tuning.LAMBDA_EXPONENT for limit in tuning.RD_LAMBDA_RANGE
        )
        search_range = SearchRange(low * low_factor, high * high_factor, tuning.DITHER_SLOPE)
    start = _estimate_color_count(context, target, tuning.DITHER_SLOPE)
    strategy = Strategy(build_params, search_range, high if context.fixed_table else start)
    if target.quality is not None and choose_limits(context, target):
        tolerance_factor = tuning.LIMITED_TOLERANCE_FACTOR
        strategy = strategy._replace(tolerance_factor=tolerance_factor, uses_sample=not is_local)
    if target.quality is not None:
        probe = EncodeParams(_round_color_count(context, tuning.PROBE_COLOR_COUNT), is_widened=True)
        margin_loss = (
            tuning.DIFFUSION_MARGIN_LOSSES[context.analysis.has_translucency] * base_lambda
        )
        strategy = strategy._replace(probe=probe, probe_margin_loss=margin_loss)
    if rate_model and not context.settings.dither.has_explicit_options:
        return strategy._replace(fine_tuning=FineTuning.REFINEMENT, extra_trial_count=-1)
    return strategy._replace(extra_trial_count=2)


def _build_lzw_strategy(context: EncodeContext, target: Target) -> Strategy:
    """The variable is the inverse of a code's cost. It also raises the palette size."""
    analysis = context.analysis
    base_cost = analysis.interpolate_value(tuning.CODE_COST)
    slope = analysis.interpolate_value(tuning.CODE_COST_SLOPE)
    base_count = analysis.interpolate_value(tuning.LZW_COLOR_COUNT)
    base_count = min(base_count, tuning.LZW_COLORS_PER_SIDE * context.raster.pixel_count**0.5)

    def build_params(value: float) -> EncodeParams:
        color_count = _round_color_count(context, base_count * (base_cost * value) ** 0.5)
        return build_lzw_params(context, color_count, 1 / value)

    min_cost, max_cost = tuning.CODE_COST_RANGE
    start = 1 / analysis.interpolate_value(tuning.AUTO_CODE_COST)
    if target.quality is not None:
        error = max(100 - target.quality, 1)
        relative_error = error / (100 - analysis.interpolate_value(tuning.LZW_SCORE))
        start = relative_error ** (-1 / slope) / base_cost
    is_long = context.original.pixel_count >= tuning.LONG_VIDEO_PIXELS
    return Strategy(
        build_params,
        SearchRange(1 / max_cost, 1 / min_cost, slope),
        min(start, 1 / min_cost),
        tolerance_factor=tuning.LZW_TOLERANCE_FACTORS[analysis.is_video + is_long],
    )


def _build_video_strategy(context: EncodeContext) -> Strategy:
    """The variable raises the palette size and lowers the denoising threshold."""
    start = context.analysis.interpolate_value(tuning.AUTO_COLOR_COUNT)
    base_threshold = context.analysis.interpolate_value(tuning.AUTO_DENOISE_THRESHOLD)

    def build_params(value: float) -> EncodeParams:
        threshold = base_threshold * (start / value) ** tuning.DENOISE_EXPONENT
        return EncodeParams(
            _round_color_count(context, value),
            denoise_threshold=min(threshold, tuning.MAX_DENOISE_THRESHOLD),
        )

    low = 2 if context.fixed_table else context.color_count_range[0]
    is_long = context.original.pixel_count >= tuning.LONG_VIDEO_PIXELS
    return Strategy(
        build_params,
        SearchRange(low, tuning.MAX_VIDEO_SEARCH_VALUE, tuning.VIDEO_SLOPE),
        start,
        tolerance_factor=tuning.VIDEO_TOLERANCE_FACTORS[is_long],
        extra_trial_count=-1,
    )
