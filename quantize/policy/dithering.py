"""The dithering that suits a palette and an image."""

from __future__ import annotations

from typing import NamedTuple

from quantize.color.pixels import TRANSPARENT
from quantize.context import EncodeContext
from quantize.engine import tuning
from quantize.engine.distinct import find_distinct
from quantize.engine.fit.adaptive_palette import list_exact_entries
from quantize.engine.fit.table import is_coarse_palette
from quantize.model.methods import DEFAULT_DITHER_METHOD, ORDERED_METHODS, RateModel
from quantize.model.params import (
    DitherParams,
)

# A wide, weak kernel best hides the error that a high lambda adds, and costs the fewest bytes.
_SEARCH_DITHER_METHOD = "atkinson"
_FULL_STRENGTH = (1, 1, 1, 1)
# Above this, counting bits would take several times as long as plain diffusion.
_MAX_MILD_LAMBDA_PIXELS = 1 << 20


class PaletteTraits(NamedTuple):
    visible_count: int
    is_coarse: bool
    is_fitted: bool
    is_exact: bool
    """Whether the palette has every color of the image."""


def choose_dither(
    context: EncodeContext,
    color_count: int,
    rate_model: RateModel | None = None,
    rd_lambda: float = 0,
) -> DitherParams | None:
    """Return None if there is nothing to mix. A search passes `rate_model` and `rd_lambda`."""
    settings, palette = context.settings.dither, predict_palette_traits(context, color_count)
    error_space = context.settings.palette.space
    if not palette.visible_count or (palette.is_exact and not rate_model):
        return None
    if rate_model and not settings.has_explicit_options:
        return DitherParams(
            _SEARCH_DITHER_METHOD,
            error_space,
            _adapt_strength(tuning.DIFFUSION_STRENGTH_BEFORE_REFINING, error_space),
            is_clamped=False,
            rate_model=rate_model,
            rd_lambda=rd_lambda,
            is_refined=True,
        )

    method = settings.method or DEFAULT_DITHER_METHOD
    is_ordered = method in ORDERED_METHODS
    mixes_encoded = palette.is_coarse and error_space != "rgb"
    space = settings.mixing_space or ("encoded" if mixes_encoded else error_space)
    has_several_hues = palette.is_fitted and palette.visible_count > 2
    strength: tuple[float, ...] = tuning.DIFFUSION_STRENGTH
    if is_ordered or (palette.is_coarse and not has_several_hues):
        strength = _FULL_STRENGTH  # Otherwise the pattern would not average to the tone.
    elif palette.is_coarse:
        strength = tuning.DIFFUSION_STRENGTH_FEW_FITTED
    strength = tuple(settings.strength * fraction for fraction in _adapt_strength(strength, space))
    dither = DitherParams(method, space, strength, is_clamped=palette.is_coarse or is_ordered)
    if rate_model:
        return dither._replace(rate_model=rate_model, rd_lambda=rd_lambda)
    if method != DEFAULT_DITHER_METHOD or settings.mixing_space:
        return dither
    if _benefits_from_mild_lambda(context, palette):
        dither = dither._replace(rate_model=RateModel.PAETH, rd_lambda=tuning.MILD_LAMBDA)
    uses_refinement = context.settings.palette.effort.uses_refined_dither and settings.strength == 1
    uses_refinement &= context.settings.palette.tiling is None
    return dither._replace(is_refined=uses_refinement and has_several_hues)


def predict_palette_traits(context: EncodeContext, color_count: int) -> PaletteTraits:
    colors, table = context.analysis.histogram.colors, context.fixed_table
    if table is not None:
        visible = find_distinct(table.colors[table.colors != TRANSPARENT])
        visible_count, is_fitted, entries = len(visible), table.is_fitted, table.colors.tolist()
        is_coarse = is_coarse_palette(visible, is_fitted)
        entries = [] if table.tiling else entries  # A color may be missing from a tile's entries.
    else:
        settings, is_fitted = context.settings.palette, True
        entries = list_exact_entries(context.analysis.histogram, settings, color_count)
        has_transparent_entry = TRANSPARENT in (colors[0], *settings.locked_colors)
        visible_count = (len(entries) or color_count) - has_transparent_entry
        is_coarse = visible_count <= tuning.COARSE_COLOR_COUNT
    is_exact = is_fitted and len(colors) <= len(entries) and set(colors.tolist()) <= set(entries)
    return PaletteTraits(visible_count, is_coarse, is_fitted, is_exact)


def _adapt_strength(strength: tuple[float, ...], space: str) -> tuple[float, ...]:
    """In RGB all three axes carry lightness, so each takes the strength of the lightness axis."""
    return (*[strength[0]] * 3, strength[3]) if space == "rgb" else strength


def _benefits_from_mild_lambda(context: EncodeContext, palette: PaletteTraits) -> bool:
    """Return True if plain dithering can save bytes at no visible cost, and quickly."""
    return (
        context.format.rate_model is RateModel.PAETH  # Other encoders save only 1%.
        and context.fixed_table is None  # The entries have to be reordered.
        and palette.visible_count >= tuning.MILD_MIN_COLOR_COUNT
        and not (context.analysis.is_artwork or context.analysis.has_translucency)
        and context.settings.palette.effort.uses_rate_aware_dither
        and context.raster.pixel_count <= _MAX_MILD_LAMBDA_PIXELS
        and context.raster.frame_count == 1
    )
