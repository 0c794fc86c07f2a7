"""Time per pipeline stage, vivid hue recall, refined dithering, and a shared palette on sprites."""

from functools import partial
from itertools import chain
from statistics import geometric_mean, mean

import numpy as np
from PIL import Image
from skimage.color import rgb2lab

from benchmarks.metrics import compute_butteraugli, compute_score
from benchmarks.tools import format_table, map_in_parallel, measure_median_seconds
from quantize import extract_palette, quantize, quantize_files
from quantize.api.validation import validate_options
from quantize.context import EncodeJob, build_context
from quantize.encoder import Encoder
from quantize.engine.analysis import analyze_image
from quantize.engine.metrics.measures import compute_min_frame_score, measure_colors_and_psnr
from quantize.formats.reading.loading import load_image
from quantize.formats.writing.formats import PNG
from quantize.model.settings import resolve_settings
from quantize.policy.params import choose_params

_STAGES = (
    "Read",
    "Histogram",
    "Palette",
    "Remap",
    "Dithered remap",
    "Write",
    "Statistics",
    "Score",
)


def generate_tables(corpus):
    yield _build_stage_table(corpus)
    yield _build_hue_recall_table(corpus)
    yield _build_refinement_table(corpus)
    if corpus.list_originals("sprites"):
        yield _build_sprite_table(corpus)


def _build_stage_table(corpus):
    inputs = {
        "Photo, 0.4 MP": corpus.list_pngs("photos")[:1],
        "Photo, 10 MP": corpus.large_pngs[:1],
        "A whole site": corpus.site_images,
    }
    rows = []
    for label, paths in inputs.items():
        if paths:
            milliseconds = np.sum([_measure_stage_milliseconds(path) for path in paths], axis=0)
            rows.append([label, *milliseconds.round().astype(int)])
    return format_table(["Stages at 256 colors, ms", *_STAGES], rows)


def _measure_stage_milliseconds(path):
    """Return one time for each of _STAGES."""
    settings = resolve_settings(validate_options({"colors": 256, "dither": True}))
    raster = load_image(path, settings.input)
    context = build_context(raster, EncodeJob(settings, PNG))
    encoder, dithered = Encoder(context), choose_params(context)
    undithered = dithered._replace(dither=None)
    remapped = encoder.encode_image(undithered).remapped  # This also caches the palette.
    seconds = measure_median_seconds(
        partial(load_image, path, settings.input),
        partial(analyze_image, raster, settings),
        lambda: Encoder(context).build_palette(dithered),
        lambda: Encoder(context, palette_source=encoder).encode_image(undithered),
        lambda: Encoder(context, palette_source=encoder).encode_image(dithered),
        partial(PNG.write, remapped.to_indexed(raster.tags), settings.compression_level),
        partial(measure_colors_and_psnr, raster, remapped),
        partial(compute_min_frame_score, raster, remapped),
    )
    return 1000 * np.array(seconds)


def _build_hue_recall_table(corpus):
    paths = corpus.list_pngs("photos") + corpus.list_pngs("colorful")
    matches = map_in_parallel(_match_vivid_hues, [(path,) for path in paths])
    recalls = [np.mean(list(chain(*column))) for column in zip(*matches, strict=True)]
    return format_table(
        ["Vivid hues found: `--extract -c 6`", "With `--vivid`", "`-c 16`"],
        [[f"{recall:.2f}" for recall in recalls]],
    )


def _match_vivid_hues(path):
    """For each of three palettes, return whether it has an entry for each vivid hue in `path`."""
    image = np.asarray(Image.open(path).convert("RGB"))
    chromas, hues = _compute_chroma_and_hue(image.reshape(-1, 3)[::5])
    sector_masks = [(chromas >= 45) & (hues // 30 == sector) for sector in range(12)]

    def match_palette(palette, min_pixel_fraction):
        entry_chromas, entry_hues = _compute_chroma_and_hue(palette.colors)
        vivid_hues = entry_hues[entry_chromas >= 35]
        mean_hues = [
            hues[mask].mean() for mask in sector_masks if mask.mean() >= min_pixel_fraction
        ]
        return [(abs((vivid_hues - hue + 180) % 360 - 180) <= 25).any() for hue in mean_hues]

    return (
        match_palette(extract_palette(image, 6, vivid=False), 0.005),
        match_palette(extract_palette(image, 6, vivid=True), 0.005),
        match_palette(quantize(image, 16).palette, 0.001),
    )


def _compute_chroma_and_hue(colors):
    _, a, b = rgb2lab(colors[None] / 255)[0].T
    return np.hypot(a, b), np.degrees(np.arctan2(b, a)) % 360


def _build_refinement_table(corpus):
    paths = corpus.list_pngs("photos")[::8]
    cases = [(path, color_count) for path in paths for color_count in (16, 64, 256)]
    score_gains, butteraugli_ratios = zip(*map_in_parallel(_compare_efforts, cases), strict=True)
    return format_table(
        ["`--dither --effort max` over `--dither`: score", "Butteraugli"],
        [[f"{mean(score_gains):+.1f}", f"{geometric_mean(butteraugli_ratios):.2f}"]],
    )


def _compare_efforts(path, color_count):
    """Return the score gain and the Butteraugli ratio of effort "max" over "normal"."""
    baseline = quantize(path, color_count, dither=True, effort="normal")
    refined = quantize(path, color_count, dither=True, effort="max")
    baseline_distance = compute_butteraugli(path, baseline.to_pil())
    refined_distance = compute_butteraugli(path, refined.to_pil())
    return refined.score - baseline.score, refined_distance / baseline_distance


def _build_sprite_table(corpus):
    outcomes = quantize_files(
        corpus.directory / "sprites",
        corpus.temp_directory / "shared",
        colors=16,
        shared_palette=True,
        alpha_threshold=128,
    )
    scores = [compute_score(outcome.input, outcome.output) for outcome in outcomes]
    return format_table(
        ["Sprites on 16 shared colors: mean score", "Worst"],
        [[f"{mean(scores):.1f}", f"{min(scores):.1f}"]],
    )
