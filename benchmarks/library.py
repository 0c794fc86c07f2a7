"""Time and quality of the API, compared with other in-process libraries."""

from functools import partial
from statistics import geometric_mean, mean

import fast_colorthief
import imagequant
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans

from benchmarks.metrics import compute_score
from benchmarks.tools import (
    PALETTE_SIZES,
    compute_geometric_means,
    format_table,
    measure_median_seconds,
    measure_seconds,
)
from quantize import extract_palette, quantize

PEER_QUANTIZERS = {
    "imagequant": lambda image, color_count: imagequant.quantize_pil_image(image, 0, color_count),
    "Pillow octree": lambda image, color_count: image.quantize(color_count, 2, dither=0),
}
# Our time excludes the conversion to a Pillow image, which only scoring requires.
TIMED_QUANTIZERS = {
    "quantize": lambda image, color_count: quantize(image, color_count).indices,
    **PEER_QUANTIZERS,
}
SCORED_QUANTIZERS = {
    "quantize": lambda image, color_count: quantize(image, color_count).to_pil(),
    **PEER_QUANTIZERS,
}
EXTRACTORS = {
    "quantize": lambda path: extract_palette(path, 8).colors,
    "fast-colorthief": lambda path: fast_colorthief.get_palette(str(path), 8),
}


def generate_tables(corpus):
    photo_paths = corpus.list_pngs("colorful") or corpus.list_pngs("photos")
    photos = [Image.open(path).copy() for path in photo_paths[:6]]
    icon_paths = corpus.list_pngs("icons") or corpus.list_pngs("photos")
    image_groups = {
        "32x32": [Image.open(path).resize((32, 32)) for path in icon_paths[:6]],
        "0.4 megapixels": photos,
        "10 megapixels": [Image.open(path).copy() for path in corpus.large_pngs[:1]],
    }
    yield format_table(
        ["Image", "Quantizer", "16 colors, ms", "256 colors, ms", "Time / ours", "Score"],
        [row for group in image_groups.items() for row in _compare_quantizers(*group)],
    )
    yield format_table(
        ["`--space rgb`", "Squared error / scikit-learn's", "Time / its"],
        _compare_with_sklearn(photos[::3]),
    )
    yield format_table(
        ["8 colors of a 10-megapixel JPEG", "ms", "RMS error"],
        _compare_extractors(corpus.large_jpegs),
    )


def _compare_quantizers(label, images):
    pixel_count = images[0].width * images[0].height
    round_count = 1 if pixel_count > 1e6 else 3 if pixel_count > 1e4 else 15
    scored_images = images if pixel_count < 1e6 else images[:1]
    seconds = [_time_quantizers(images, color_count, round_count) for color_count in PALETTE_SIZES]
    milliseconds = 1000 * np.array(seconds).T  # Indexed by [quantizer, palette size].
    for index, (name, quantizer) in enumerate(SCORED_QUANTIZERS.items()):
        score = mean(
            compute_score(image, quantizer(image, color_count))
            for image in scored_images
            for color_count in PALETTE_SIZES
        )
        time_ratio = geometric_mean(milliseconds[index] / milliseconds[0])
        time_cells = [f"{value:.1f}" for value in milliseconds[index]]
        yield [label, name, *time_cells, f"{time_ratio:.2f}", f"{score:.1f}"]


def _time_quantizers(images, color_count, round_count):
    """Return the seconds of each of TIMED_QUANTIZERS, as a geometric mean over `images`."""
    timings = []
    for image in images:
        tasks = [partial(quantizer, image, color_count) for quantizer in TIMED_QUANTIZERS.values()]
        timings.append(measure_median_seconds(*tasks, round_count=round_count))
    return compute_geometric_means(timings)


def _compare_with_sklearn(photos):
    # For each effort, (error ratio, time ratio) pairs.
    ratios: dict[str, list[tuple[float, float]]] = {"normal": [], "max": []}
    for image in photos:
        pixels = np.asarray(image.convert("RGB"), np.float32).reshape(-1, 3)
        for color_count in PALETTE_SIZES:
            model = KMeans(color_count, n_init=1, random_state=0)
            peer_seconds = measure_seconds(partial(model.fit, pixels))
            peer_error = np.square(np.rint(model.cluster_centers_)[model.labels_] - pixels).mean()
            for effort in ratios:
                task = partial(quantize, image, color_count, space="rgb", effort=effort)
                seconds = measure_seconds(task)
                error = np.square(task().to_array().reshape(-1, 3) - pixels).mean()
                ratios[effort].append((float(error / peer_error), seconds / peer_seconds))
    for effort, pairs in ratios.items():
        error_ratio, time_ratio = compute_geometric_means(pairs)
        yield [f"`--effort {effort}`", f"{error_ratio:.3f}", f"{time_ratio:.3f}"]


def _compare_extractors(paths):
    timings = [
        measure_median_seconds(*(partial(extractor, path) for extractor in EXTRACTORS.values()))
        for path in paths
    ]
    mean_seconds = compute_geometric_means(timings)
    for (name, extractor), seconds in zip(EXTRACTORS.items(), mean_seconds, strict=True):
        rms_error = mean(_compute_rms_error(path, extractor(path)) for path in paths)
        yield [name, f"{1000 * seconds:.0f}", f"{rms_error:.1f}"]


def _compute_rms_error(path, colors):
    pixels = np.asarray(Image.open(path).convert("RGB")).reshape(-1, 1, 3)[::37] / 1.0
    return np.square(pixels - colors).mean(axis=2).min(axis=1).mean() ** 0.5
