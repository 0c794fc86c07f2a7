"""Quality and file size compared with pngquant at the same color count."""

from statistics import geometric_mean, mean

import numpy as np
import oxipng

from benchmarks.corpus import CATEGORIES
from benchmarks.metrics import compute_ciede2000, compute_error_ratio, compute_score
from benchmarks.tools import (
    PALETTE_SIZES,
    build_pngquant_command,
    format_table,
    map_in_parallel,
    run_command,
)
from quantize import quantize

COLOR_COUNTS = (16, 64, 256)


def generate_tables(corpus):
    rows = []
    for category in CATEGORIES:
        stride = 2 if category == "photos" else 1
        if paths := corpus.list_pngs(category)[::stride]:
            rows += [_compare_category(category, paths, dither) for dither in (False, True)]
    headings = ["Images", "Dithered", "Score", "At 16 / 64 / 256", "CIEDE2000", "Bytes"]
    yield format_table([*headings, "Lower score in", "Worst"], rows)

    if screenshots := corpus.list_originals("site") + corpus.list_originals("screens"):
        rows = [_measure_oxipng_savings(screenshots, effort) for effort in ("normal", "max")]
        yield format_table(["What oxipng takes off our screenshots", "In sum", "At most"], rows)


def _compare_category(category, paths, dither):
    cases = [(path, color_count, dither) for color_count in COLOR_COUNTS for path in paths]
    results = map_in_parallel(_compare_with_pngquant, cases)
    score_gains, ciede2000_ratios, size_ratios = zip(*results, strict=True)
    gains_by_color_count = np.reshape(score_gains, (len(COLOR_COUNTS), -1)).mean(axis=1)
    return [
        category,
        "yes" if dither else "no",
        f"**{mean(score_gains):+.1f}**",
        " / ".join(f"{gain:+.1f}" for gain in gains_by_color_count),
        f"{geometric_mean(ciede2000_ratios):.2f}",
        f"{geometric_mean(size_ratios):.2f}",
        f"{sum(gain < -0.05 for gain in score_gains)} of {len(score_gains)}",
        f"{min(score_gains):+.1f}",
    ]


def _compare_with_pngquant(path, color_count, dither):
    """Return the score gain, the CIEDE2000 ratio and the file size ratio over pngquant."""
    output_path = path.parent.parent / f"{path.stem}-{color_count}-a.png"
    peer_path = path.parent.parent / f"{path.stem}-{color_count}-b.png"
    quantize(path, color_count, dither=dither).save(output_path)
    run_command(build_pngquant_command(path, peer_path, color_count, dither))
    error = compute_ciede2000(path, output_path)
    peer_error = compute_ciede2000(path, peer_path)
    return (
        compute_score(path, output_path) - compute_score(path, peer_path),
        compute_error_ratio(error, peer_error),
        output_path.stat().st_size / peer_path.stat().st_size,
    )


def _measure_oxipng_savings(paths, effort):
    cases = [(path, color_count, effort) for path in paths for color_count in PALETTE_SIZES]
    sizes, optimized_sizes = np.array(map_in_parallel(_measure_oxipng_sizes, cases)).T
    total_saving = 1 - optimized_sizes.sum() / sizes.sum()
    max_saving = 1 - min(optimized_sizes / sizes)
    return [f"`--effort {effort}`", f"{total_saving:.0%}", f"{max_saving:.0%}"]


def _measure_oxipng_sizes(path, color_count, effort):
    """Return the size of our output before and after oxipng."""
    data = quantize(path, color_count, effort=effort).to_bytes()
    return len(data), len(oxipng.optimize_from_memory(data))
