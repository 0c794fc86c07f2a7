"""Mean score and bytes on samples/, for each kind of job.

python tests/quality_gate.py    rewrites baseline.json
"""

import json
from functools import cache
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
from images import SAMPLES
from PIL import Image

from quantize import extract_palette, quantize

BASELINE = Path(__file__).with_name("baseline.json")

PHOTOS = ("astronaut.jpg", "coffee.jpg", "rocket.jpg")
ARTWORK = ("icon.png", "logo.png")

# (images, seed count, options). Another processor's rounding moves a result as another seed does.
# Each seed count makes every tolerance at least 4 standard deviations of the difference between
# two independent means. A job with a fixed palette does not use the seed.
JOBS = {
    "photos, 16 colors": (PHOTOS, 32, {"colors": 16}),
    "photos, 256 colors": (PHOTOS, 3, {"colors": 256}),
    "photos, rgb": (PHOTOS, 20, {"colors": 32, "space": "rgb"}),
    "photos, 8 dithered": (PHOTOS, 16, {"colors": 8, "dither": True}),
    "photos, 32 dithered": (PHOTOS, 8, {"colors": 32, "dither": True}),
    "photos, 128 dithered": (PHOTOS, 3, {"colors": 128, "dither": True}),
    "photos, blue noise": (PHOTOS, 8, {"colors": 32, "dither_method": "blue-noise"}),
    "photos, given palette": (PHOTOS, 1, {"palette": "pico8"}),
    "photos, given palette dithered": (PHOTOS, 1, {"palette": "pico8", "dither": True}),
    "photos, extracted palette": (PHOTOS, 32, {"palette": "extracted"}),
    "photos, quality": (PHOTOS, 8, {"quality": 65}),
    "photos, quality as GIF": (PHOTOS, 5, {"quality": 55, "format": "gif"}),
    "photos, quality with a method": (
        PHOTOS,
        5,
        {"quality": 55, "format": "gif", "dither_method": "atkinson"},
    ),
    "photos, size": (PHOTOS, 2, {"max_size": 25_000}),
    "photos, WebP": (PHOTOS, 4, {"colors": 64, "format": "webp"}),
    "artwork, 32 colors": (ARTWORK, 6, {"colors": 32}),
    "artwork, 32 dithered": (ARTWORK, 4, {"colors": 32, "dither": True}),
    "artwork, quality": (ARTWORK, 12, {"quality": 75}),
    "animation, 16 colors": (("spinner.gif",), 4, {"colors": 16}),
}


@cache
def load_sample(name):
    """Photos are reduced to half size to keep the gate fast."""
    return Image.open(SAMPLES / name).reduce(2) if name in PHOTOS else SAMPLES / name


def measure_job(job, first_seed=0):
    names, seed_count, options = JOBS[job]
    seeds = range(first_seed, first_seed + seed_count)
    results = [run_job(load_sample(name), seed, options) for name in names for seed in seeds]
    return {
        "score": round(mean(result.score for result in results), 2),
        "bytes": round(geometric_mean(len(result.to_bytes()) for result in results)),
        "run_length": round(mean(map(measure_run_length, results)), 3),
    }


def run_job(image, seed, options):
    if options.get("palette") == "extracted":
        options = {"palette": extract_palette(image, 16, seed=seed)}
    return quantize(image, seed=seed, **options)


def measure_run_length(result):
    """Mean length of horizontal runs of one index. It detects streaks, which the score misses."""
    return result.indices.size / np.count_nonzero(np.diff(result.indices, prepend=-1))


if __name__ == "__main__":
    rows = (f"  {json.dumps(job)}: {json.dumps(measure_job(job))}" for job in JOBS)
    BASELINE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
