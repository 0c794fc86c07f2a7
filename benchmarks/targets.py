"""--quality, with the target set to the score of default pngquant at 64 and 256 colors."""

from statistics import geometric_mean, median

from benchmarks.metrics import compute_butteraugli, compute_error_ratio, compute_score
from benchmarks.tools import (
    build_pngquant_command,
    build_quantize_command,
    compute_geometric_means,
    format_table,
    map_in_parallel,
    measure_median_seconds,
    run_command,
)
from quantize import quantize

COLOR_COUNTS = (64, 256)
CATEGORY_FORMATS = (("photos", "png"), ("icons", "png"), ("photos", "webp"))


def generate_tables(corpus):
    rows = []
    for category, format in CATEGORY_FORMATS:
        stride = 1 if format == "png" else 6
        if paths := corpus.list_pngs(category)[::stride]:
            rows.append(_compare_category(category, paths, format))
    yield format_table(["Images", "Bytes", "Score less Q: median / least", "Butteraugli"], rows)

    output_path = corpus.temp_directory / "out.png"
    rows = [
        _compare_times("0.4", corpus.list_pngs("photos")[::8], output_path),
        _compare_times("10", corpus.large_pngs[:1], output_path),
    ]
    yield format_table(["Megapixels", "`--quality`, s", "pngquant, s", "Ratio"], rows)


def _compare_category(category, paths, format):
    cases = [(path, color_count, format) for path in paths for color_count in COLOR_COUNTS]
    results = map_in_parallel(_compare_with_pngquant, cases)
    size_ratios, score_margins, butteraugli_ratios = zip(*results, strict=True)
    return [
        f"{category}, {format.upper()}",
        f"**{geometric_mean(size_ratios):.2f}**",
        f"{median(score_margins):+.2f} / {min(score_margins):+.2f}",
        f"{geometric_mean(butteraugli_ratios):.2f}",
    ]


def _compare_with_pngquant(path, color_count, format):
    """Return the file size ratio, the score margin and the Butteraugli ratio over pngquant."""
    base_path = path.parent.parent / f"{path.stem}-{color_count}"
    peer_path = base_path.with_suffix(".png")
    output_path = base_path.with_suffix(f".q.{format}")
    run_command(build_pngquant_command(path, peer_path, color_count, dither=True))
    quality = compute_score(path, peer_path)
    quantize(path, quality=quality, format=format).save(output_path)
    distance = compute_butteraugli(path, output_path)
    peer_distance = compute_butteraugli(path, peer_path)
    return (
        output_path.stat().st_size / peer_path.stat().st_size,
        compute_score(path, output_path) - quality,
        compute_error_ratio(distance, peer_distance),
    )


def _compare_times(label, paths, output_path):
    timings = []
    for path in paths:
        for color_count in COLOR_COUNTS:
            # pngquant scores about 5 points below our dithered output.
            quality = round(quantize(path, color_count, dither=True).score) - 5
            command = build_quantize_command(path, "--quality", quality, "-o", output_path)
            peer_command = build_pngquant_command(path, output_path, color_count, dither=True)
            timings.append(measure_median_seconds(command, peer_command))
    seconds, peer_seconds = compute_geometric_means(timings)
    return [label, f"{seconds:.2f}", f"{peer_seconds:.2f}", f"{seconds / peer_seconds:.1f}"]
