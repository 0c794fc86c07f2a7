"""python -m benchmarks.figures DIRECTORY renders docs/images. Only the plot uses DIRECTORY."""

import io
import math
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import sync_playwright

from benchmarks.corpus import Corpus
from benchmarks.metrics import compute_score
from benchmarks.tools import build_pngquant_command, map_in_parallel, run_command
from quantize import compare, quantize, quantize_files
from quantize.model.methods import DITHER_METHODS
from quantize.text import format_byte_size
from quantize.views.sheet import composite_on_checkerboard

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
OUTPUT_DIRECTORY = ROOT / "docs" / "images"
_CELL_GAP = 8
_CAPTION_HEIGHT = 26


def render_grid(cells, column_count):
    """Lay out (caption, image) pairs without scaling."""
    width = max(image.width for _, image in cells)
    height = max(image.height for _, image in cells)
    x_stride = width + _CELL_GAP
    y_stride = height + _CAPTION_HEIGHT + _CELL_GAP
    row_count = math.ceil(len(cells) / column_count)
    grid = Image.new("RGB", (column_count * x_stride - _CELL_GAP, row_count * y_stride), "white")
    font = ImageFont.load_default(16)
    for index, (caption, image) in enumerate(cells):
        x = index % column_count * x_stride
        y = index // column_count * y_stride
        grid.paste(composite_on_checkerboard(image.convert("RGBA")), (x, y))
        ImageDraw.Draw(grid).text((x + 4, y + height + 4), caption, "black", font)
    return grid


def render_before_and_after():
    original = Image.open(SAMPLES / "coffee.jpg")
    result = quantize(SAMPLES / "coffee.jpg", 16)
    stats = result.stats
    cells = [
        (f"{stats.input_colors:,} colors, {format_byte_size(stats.input_bytes)}", original),
        (f"{stats.colors} colors, {format_byte_size(stats.output_bytes)}", result.to_pil()),
    ]
    return render_grid(cells, 2)


def render_quality_levels():
    original = Image.open(SAMPLES / "rocket.jpg").crop((200, 60, 440, 300))
    cells = []
    for quality in (50, 70, 80, 90):
        result = quantize(original, quality=quality)
        size = format_byte_size(result.stats.output_bytes)
        cells.append((f"{quality}: {len(result.palette)} colors, {size}", result.to_pil()))
    return render_grid(cells, 4)


def render_dither_methods():
    original = Image.open(SAMPLES / "astronaut.jpg").crop((96, 20, 356, 280))
    cells = [
        (method or "none", quantize(original, palette="bw", dither_method=method).to_pil())
        for method in (None, *DITHER_METHODS)
    ]
    return render_grid(cells, 3)


def render_epaper_panel():
    page = Image.new("RGB", (400, 240), "white")
    page.paste(Image.open(SAMPLES / "astronaut.jpg").resize((220, 220)), (170, 10))
    text_colors = {
        "Gray text": "#909090",
        "Green text": "#20a040",
        "Blue text": "#3080e0",
        "Black": "#000",
    }
    for index, (text, color) in enumerate(text_colors.items()):
        ImageDraw.Draw(page).text((10, 20 + 50 * index), text, color, ImageFont.load_default(22))
    palette = "#282830,#d8d8d0,#406848,#404878,#a04040,#d0c050,#b87048"
    cells = [
        ("Original", page),
        ("--space rgb", quantize(page, palette=palette, dither=True, space="rgb").to_pil()),
        ("Default", quantize(page, palette=palette, dither=True, space="perceptual").to_pil()),
    ]
    return render_grid(cells, 3)


def render_variants(original, variants, scale=1):
    """Show `original` with each of the options in `variants`, by caption."""
    results = (quantize(original, scale=scale, **options).to_pil() for options in variants.values())
    return render_grid(list(zip(variants, results, strict=True)), len(variants))


def render_recipes():
    astronaut = Image.open(SAMPLES / "astronaut.jpg")
    console = {"colors": 4, "bits": 555, "resize": "160x144", "fit": "cover"}
    stitches = {"colors": 12, "resize": "100x100"}
    weights = np.ones(astronaut.size)
    weights[60:180, 170:280] = 30
    portrait = {"colors": 8, "resize": "384x384"}
    art = quantize(astronaut, resize="96x", palette="pico8")
    shrunk = {"colors": 256, "resize": "48x", "scale": 8}
    art_cells = [
        ("--scale 4", quantize(art.to_pil(), scale=4).to_pil()),
        ("Shrunk", quantize(art.to_pil(), **shrunk).to_pil()),
        ("--resample nearest", quantize(art.to_pil(), resample="nearest", **shrunk).to_pil()),
    ]
    return {
        "subpalettes": render_variants(
            SAMPLES / "coffee.jpg",
            {"-c 4": console, "--subpalettes 8": {**console, "subpalettes": 8}},
            scale=2,
        ),
        "regions": render_variants(
            astronaut, {"-c 12": stitches, "--min-region 4": {**stitches, "min_region": 4}}, scale=4
        ),
        "pixel-art": render_grid(art_cells, 3),
        "weights": render_variants(
            astronaut, {"-c 8": portrait, "--weights": {**portrait, "weights": weights}}
        ),
    }


def render_gallery(temp_directory):
    originals = {
        "astronaut": Image.open(SAMPLES / "astronaut.jpg").resize((256, 256)),
        "coffee": Image.open(SAMPLES / "coffee.jpg").crop((100, 0, 500, 400)).resize((256, 256)),
        "icon": Image.open(SAMPLES / "icon.png").resize((256, 256)),
    }
    peer_path = temp_directory / "pngquant.png"
    cells = []
    for name, original in originals.items():
        input_path = temp_directory / f"{name}.png"
        original.save(input_path)
        for dither in (False, True):
            run_command(build_pngquant_command(input_path, peer_path, 16, dither))
            outputs = {
                "pngquant": peer_path.read_bytes(),
                "quantize": quantize(input_path, 16, dither=dither).to_bytes(),
            }
            for tool, data in outputs.items():
                image = Image.open(io.BytesIO(data))
                label = f"{tool}, dithered" if dither else tool
                score = compute_score(original, image)
                cells.append((f"{label}: {format_byte_size(len(data))}, {score:.0f}", image))
    return render_grid(cells, 4)


def capture_report(temp_directory):
    report_path = temp_directory / "report.html"
    output_directory = temp_directory / "out"
    quantize_files(SAMPLES, output_directory, quality=70, skip_if_larger=True, report=report_path)
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1200, "height": 820})
        page.goto(report_path.as_uri())
        page.get_by_role("button", name="coffee.jpg").click()
        return Image.open(io.BytesIO(page.screenshot()))


def _measure_rate_and_score(path, label, setting):
    """Return (bits per pixel, score). `setting` is a color count; for max-size, bits per pixel."""
    if label.startswith("pngquant"):
        output_path = path.parent.parent / f"{path.stem}-{setting}.png"
        run_command(build_pngquant_command(path, output_path, setting, "nofs" not in label))
        data = output_path.read_bytes()
    elif "max-size" in label:
        width, height = Image.open(path).size
        data = quantize(path, max_size=round(setting * width * height / 8)).to_bytes()
    else:
        data = quantize(path, setting, dither="dither" in label).to_bytes()
    image = Image.open(io.BytesIO(data))
    return 8 * len(data) / (image.width * image.height), compute_score(path, image)


def plot_rate_distortion(paths):
    color_counts = (16, 32, 64, 128, 256)
    curves = {
        "pngquant": (color_counts, "#777777", "-"),
        "pngquant --nofs": (color_counts, "#777777", ":"),
        "quantize --dither": (color_counts, "#2a9d8f", "-"),
        "quantize": (color_counts, "#2a9d8f", ":"),
        "quantize --max-size": ((1.8, 2.2, 2.7, 3.4), "#e4572e", "-"),
    }
    figure = Figure((7, 4.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    for label, (settings, color, line_style) in curves.items():
        mean_rates = []
        mean_scores = []
        for setting in settings:
            cases = [(path, label, setting) for path in paths]
            rates, scores = zip(*map_in_parallel(_measure_rate_and_score, cases), strict=True)
            mean_rates.append(geometric_mean(rates))
            mean_scores.append(mean(scores))
        axes.plot(mean_rates, mean_scores, line_style, color=color, marker="o", label=label)
    axes.set(
        xlabel="PNG size, bits a pixel", ylabel="SSIMULACRA2", title=f"Mean of {len(paths)} photos"
    )
    axes.grid(alpha=0.3)
    axes.legend()
    buffer = io.BytesIO()
    figure.savefig(buffer)
    return Image.open(buffer)


def main(corpus_directory):
    with tempfile.TemporaryDirectory() as temp_name:
        temp_directory = Path(temp_name)
        corpus = Corpus(corpus_directory, temp_directory)
        render_before_and_after().save(OUTPUT_DIRECTORY / "before-after.png", optimize=True)
        # These show quantizer output pixel for pixel, which lossy compression would alter.
        lossless_figures = {
            "qualities": render_quality_levels(),
            "methods": render_dither_methods(),
            "gallery": render_gallery(temp_directory),
            "panel": render_epaper_panel(),
            **render_recipes(),
        }
        lossy_figures = {
            "preview": quantize(SAMPLES / "coffee.jpg", 16).preview(),
            "compare": compare(SAMPLES / "coffee.jpg", (4, 8, 16, 64, 256)),
            "report": capture_report(temp_directory),
            "bytes-score": plot_rate_distortion(corpus.list_pngs("photos")[::6]),
        }
        for name, image in (lossless_figures | lossy_figures).items():
            path = OUTPUT_DIRECTORY / f"{name}.webp"
            image.convert("RGB").save(path, lossless=name in lossless_figures, quality=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
