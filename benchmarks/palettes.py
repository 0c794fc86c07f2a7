"""Dithering to fixed palettes, compared with Pillow."""

from statistics import mean

import numpy as np
from PIL import Image

from benchmarks.metrics import compute_mixed_color_error
from benchmarks.tools import format_table
from quantize import Palette, quantize

_PALETTES = ("epaper6", "epaper7", "pico8")
# An entry whose channels differ by more levels than this is colored.
_MAX_NEUTRAL_SPREAD = 30


def generate_tables(corpus):
    paths = corpus.list_pngs("photos")[::3] + corpus.list_pngs("colorful")
    photos = [Image.open(path) for path in paths]
    gray_photo = photos[0].convert("L").convert("RGB")
    rows = []
    for palette in _PALETTES:
        errors, colored_fractions = [], []
        for dither in (_dither_with_quantize, _dither_with_pillow):
            errors.append(mean(compute_mixed_color_error(p, dither(p, palette)) for p in photos))
            spreads = np.ptp(dither(gray_photo, palette), axis=2)
            colored_fractions.append(np.mean(spreads > _MAX_NEUTRAL_SPREAD))
        cells = "{:.1f} / {:.1f}".format(*errors), "{:.0%} / {:.0%}".format(*colored_fractions)
        rows.append([f"`{palette}`", *cells])
    headings = ["Ours / Pillow", "Error from a distance", "Colored dots in a gray photo"]
    yield format_table(headings, rows)


def _dither_with_quantize(photo, palette):
    return quantize(photo, palette=palette, dither=True).to_array()


def _dither_with_pillow(photo, palette):
    table = Image.new("P", (1, 1))
    table.putpalette(Palette.load(palette).colors.tobytes())
    return np.asarray(photo.quantize(palette=table).convert("RGB"))
