"""The EncodeParams of a job with no target."""

from __future__ import annotations

from quantize.color.pixels import MAX_COLORS, TRANSPARENT
from quantize.context import EncodeContext
from quantize.engine import tuning
from quantize.engine.analysis import ImageAnalysis
from quantize.model.methods import RateModel
from quantize.model.params import (
    EncodeParams,
    LzwParams,
    RefinePass,
)
from quantize.model.settings import Settings
from quantize.policy.dithering import choose_dither, predict_palette_traits


def choose_params(context: EncodeContext, color_count: int | None = None) -> EncodeParams:
    """Return the parameters of a job with no target."""
    color_count = color_count or context.max_color_count
    params = EncodeParams(color_count)
    if context.settings.dither.is_enabled:
        dither = choose_dither(context, color_count)
        params = EncodeParams(color_count, is_widened=True, dither=dither)
        if dither and dither.is_refined:
            params = params._replace(refine_passes=_list_lambda_free_passes(context, color_count))
    if not context.analysis.is_video or predict_palette_traits(context, color_count).is_exact:
        return params
    if not params.dither and can_use_lzw(context, color_count):
        code_cost = context.analysis.interpolate_value(tuning.CODE_COST)
        return build_lzw_params(context, color_count, code_cost)
    return params._replace(denoise_threshold=tuning.DENOISE_THRESHOLD)


def choose_shared_params(analysis: ImageAnalysis, settings: Settings) -> EncodeParams:
    """Return the parameters of a palette that several images share."""
    color_count = settings.palette.get_max_color_count(analysis.is_video)
    if analysis.is_video and len(analysis.histogram.colors) > color_count == MAX_COLORS:
        # The writer adds a transparent entry, as it does to a video's own palette.
        has_transparency = analysis.histogram.colors[0] == TRANSPARENT
        is_full = settings.palette.fixed_table or len(settings.palette.locked_colors) == MAX_COLORS
        color_count -= not (has_transparency or is_full)
    return EncodeParams(color_count, is_widened=bool(settings.dither.is_enabled))


def can_use_lzw(context: EncodeContext, color_count: int) -> bool:
    """The scan has its own diffusion, which cannot mix the distant entries of a given palette."""
    settings = context.settings.dither
    if context.format.rate_model is not RateModel.LZW or settings.method or settings.mixing_space:
        return False
    palette = predict_palette_traits(context, color_count)
    if context.settings.constrains_layout:
        return False
    return palette.is_fitted or not palette.is_coarse


def build_lzw_params(context: EncodeContext, color_count: int, code_cost: float) -> EncodeParams:
    settings, analysis = context.settings, context.analysis
    strength = settings.dither.strength * (settings.dither.is_enabled is not False)
    mask_power = analysis.interpolate_value(tuning.LZW_MASK_POWER)
    raster = context.raster
    strip_length = max(
        tuning.STRIP_PIXELS_PER_SIDE[0] * (raster.width * raster.height) ** 0.5,
        tuning.STRIP_PIXELS_PER_SIDE[1] * raster.pixel_count**0.5,
    )
    strip_length = min(strip_length, tuning.MAX_STRIP_PIXELS)
    strip_length *= settings.palette.effort.iteration_scale
    is_small = min(raster.width, raster.height) < tuning.MIN_FULLY_SCORED_SIDE
    chroma_weight = tuning.LZW_CHROMA_WEIGHTS[is_small]
    min_density = analysis.interpolate_value(tuning.MIN_SCAN_DENSITY)
    lzw = LzwParams(
        code_cost,
        settings.palette.space,
        strength,
        mask_power,
        round(strip_length),
        chroma_weight,
        min_density,
    )
    return EncodeParams(color_count, is_widened=strength > 0 and analysis.is_photo, lzw=lzw)


def _list_lambda_free_passes(context: EncodeContext, color_count: int) -> tuple[RefinePass, ...]:
    """Return the passes that give the best look for `color_count`, whatever the file size."""
    table = context.fixed_table
    has_few_colors = (len(table.colors) if table else color_count) < tuning.FEW_COLORS_LIMIT
    distortion = tuning.FEW_COLORS_DISTORTION if has_few_colors else tuning.MANY_COLORS_DISTORTION
    moving_pass = RefinePass(distortion, lambda_ratio=0, moves_entries=True, is_exhaustive=True)
    last_pass = moving_pass._replace(moves_entries=False)
    return (*[moving_pass] * (tuning.MAX_EFFORT_PASS_COUNT - 1), last_pass)
