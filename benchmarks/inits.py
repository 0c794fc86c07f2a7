"""Inertia, iteration count and time of each k-means initialization, over many seeds."""

import time

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits, load_iris

from benchmarks.tools import format_table
from quantize.kmeans import INITS, kmeans

SEED_COUNT = 40


def generate_tables(corpus):
    photos = [
        np.asarray(Image.open(path).convert("RGB"), np.float32).reshape(-1, 3)[::61]
        for path in corpus.list_pngs("photos")[::6]
    ]
    rows = [
        *_compare_inits("iris, k=3", [load_iris().data], 3),
        *_compare_inits("digits, k=10", [load_digits().data], 10),
        *_compare_inits("photos, k=16", photos, 16),
        *_compare_inits("photos, k=64", photos, 64),
    ]
    headings = ["Data", "Start", "Inertia over the best: mean", "Worst", "Steps", "ms"]
    yield format_table(headings, rows)


def _compare_inits(label, datasets, k):
    runs = [[_measure_seeds(points, k, init) for points in datasets] for init in INITS]
    # Each array is indexed by [init, dataset, seed].
    inertias, iteration_counts, seconds = np.moveaxis(np.array(runs), -1, 0)
    excess_inertias = inertias / inertias.min(axis=(0, 2), keepdims=True) - 1
    for index, init in enumerate(INITS):
        yield [
            label,
            init,
            f"{excess_inertias[index].mean():.1%}",
            f"{excess_inertias[index].max():.1%}",
            f"{iteration_counts[index].mean():.0f}",
            f"{1000 * seconds[index].mean():.1f}",
        ]


def _measure_seeds(points, k, init):
    """Return (inertia, iteration count, seconds) for each seed."""
    runs = []
    for seed in range(SEED_COUNT):
        start_time = time.perf_counter()
        fit = kmeans(points, k, init=init, seed=seed)
        runs.append((fit.inertia, fit.iterations, time.perf_counter() - start_time))
    return runs
