"""Preparing a raster for a fixed palette.

A pixel is forced to an entry by giving it that entry's color, since an exact match always wins.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quantize.arrays import iter_row_spans
from quantize.color.pixels import OPAQUE, Pixels, has_translucent
from quantize.color.spaces import MIXING_SPACES, SPACES
from quantize.engine.fit.table import is_coarse_palette
from quantize.engine.fixed_palette.hues import HueMatcher
from quantize.engine.fixed_palette.mixtures import MixtureTable, get_mixture_table
from quantize.engine.fixed_palette.strokes import draw_strokes, find_backdrops
from quantize.engine.fixed_palette.tones import build_tone_map, map_shades_by_rank
from quantize.engine.histogram import build_histogram
from quantize.engine.prepare import map_frames
from quantize.model.params import DitherParams
from quantize.model.raster import Raster
from quantize.parallel import map_in_parallel

_SAMPLED_PIXELS = 1 << 14
_BAND_PIXELS = 1 << 18
# A frame's histogram is skipped if, in every nth row, too few pixels repeat to form a backdrop.
_REPEAT_ROW_STEP = 7
_MIN_REPEAT_FRACTION = 0.07


class Adaptation(NamedTuple):
    raster: Raster
    matcher: HueMatcher
    mixtures: MixtureTable | None = None
    """If set, dithering follows these proportions."""


def adapt_to_palette(raster: Raster, palette: Pixels, dither: DitherParams | None) -> Adaptation:
    entries = palette[palette >= OPAQUE]
    step = max(1, raster.pixel_count // _SAMPLED_PIXELS) | 1
    sample = np.concatenate([pixels.reshape(-1)[::step] for pixels, _ in raster.iter_frames()])
    sample = sample[sample >= OPAQUE]
    colors = np.append(sample, entries[:1])
    matcher = HueMatcher(palette, build_tone_map(colors, entries, SPACES["perceptual"]))
    if ranked := map_shades_by_rank(raster, sample, entries):
        return Adaptation(ranked, matcher)
    # Between close entries little error is diffused, so none accumulates or breaks a stroke.
    if not is_coarse_palette(entries):
        return Adaptation(raster, matcher)
    mixtures, gamut_map = None, None
    if dither:
        space = MIXING_SPACES.get(dither.space, MIXING_SPACES["encoded"])
        table = get_mixture_table(
            tuple(palette.tolist()), space, build_tone_map(colors, entries, space)
        )
        if dither.rate_model or has_translucent(palette):  # These compare colors, not proportions.
            gamut_map = table.map_into_gamut
        else:
            mixtures = table

    def adapt_frame(pixels: Pixels) -> Pixels:
        sampled_rows = pixels[::_REPEAT_ROW_STEP]
        repeat_count = np.count_nonzero(sampled_rows[:, 1:] == sampled_rows[:, :-1])
        backdrops = entries[:0]
        if repeat_count > _MIN_REPEAT_FRACTION * sampled_rows.size:
            backdrops = find_backdrops(build_histogram(pixels))
        if not gamut_map and not len(backdrops):
            return pixels
        result = np.empty_like(pixels)
        bands = list(iter_row_spans(pixels.shape, _BAND_PIXELS))

        def map_into_gamut(rows: slice) -> None:
            result[rows] = gamut_map(pixels[rows]) if gamut_map else pixels[rows]

        def restore_exact_matches(rows: slice) -> None:
            _, is_match = matcher.exact_lookup.find_indices(pixels[rows])
            np.copyto(result[rows], pixels[rows], where=is_match)

        map_in_parallel(map_into_gamut, bands)
        draw_strokes(pixels, result, backdrops, matcher)
        map_in_parallel(restore_exact_matches, bands)
        return result

    return Adaptation(map_frames(raster, adapt_frame), matcher, mixtures)
