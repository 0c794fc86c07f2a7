"""Sub-palettes, minimum regions and the options for sizes."""

import time
from statistics import mean

import numpy as np
from PIL import Image, ImageOps
from skimage.measure import label

from benchmarks.tools import format_table, measure_median_seconds
from quantize import quantize


def generate_tables(corpus):
    paths = corpus.list_pngs("colorful") or corpus.list_pngs("photos")
    screens = [ImageOps.fit(Image.open(path), (256, 224)) for path in paths]
    headings = ["Colors", "Score: one palette", "Eight sub-palettes", "CPU seconds"]
    yield format_table(headings, [_measure_subpalettes(screens, count) for count in (4, 15)])

    photo = Image.open(corpus.large_pngs[0])
    photos = [photo.resize((1224, 816)), photo]
    rows = []
    for name, build_options in {
        "No option": lambda _: {},
        "`--min-region 8`": lambda _: {"min_region": 8},
        "`--subpalettes 8`": lambda _: {"subpalettes": 8},
        "`--scale 2`": lambda _: {"scale": 2},
        "`--resample nearest --resize 800x`": lambda _: {"resample": "nearest", "resize": "800x"},
        "`--weights`": lambda image: {"weights": np.asarray(image.convert("L"))},
    }.items():
        seconds = [_measure_seconds(image, build_options(image)) for image in photos]
        region_count = label(
            quantize(photos[0], 12, **build_options(photos[0])).indices + 1, 0, connectivity=1
        ).max()
        rows.append([name, *(f"{value:.2f}" for value in seconds), f"{region_count:,}"])
    yield format_table(["12 colors", "1 megapixel, s", "10 megapixels, s", "Regions at 1"], rows)


def _measure_subpalettes(images, color_count):
    start_time = time.process_time()
    results = [quantize(image, color_count, bits=555, subpalettes=8) for image in images]
    seconds = (time.process_time() - start_time) / len(images)
    baseline = mean(quantize(image, color_count, bits=555).score for image in images)
    score = mean(result.score for result in results)
    return [color_count, f"{baseline:.1f}", f"{score:.1f}", f"{seconds:.2f}"]


def _measure_seconds(image, options):
    return measure_median_seconds(lambda: quantize(image, 12, **options).to_bytes())[0]
