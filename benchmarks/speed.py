"""Process wall time compared with pngquant, and peak memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

from PIL import ExifTags, Image

from benchmarks.tools import (
    PALETTE_SIZES,
    build_pngquant_command,
    build_quantize_command,
    compute_geometric_means,
    format_table,
    measure_median_seconds,
    measure_peak_megabytes,
)

_BATCH_SIZE = 24
_IMPORT_COMMAND = [sys.executable, "-c", "import numpy, PIL.Image, click"]


def generate_tables(corpus):
    untagged_jpeg, tagged_jpeg = _write_phone_photos(corpus)
    yield _build_time_table(corpus, untagged_jpeg, tagged_jpeg)
    yield _build_site_table(corpus)
    yield _build_memory_table(corpus, tagged_jpeg)


def _build_time_table(corpus, untagged_jpeg, tagged_jpeg):
    output_path = corpus.temp_directory / "out.png"
    photos = corpus.list_pngs("colorful") or corpus.list_pngs("photos")
    batch_photos = _copy_into_directory(photos, corpus.temp_directory / "batch-input")
    batch_arguments = [batch_photos[0].parent, "-o", corpus.temp_directory / "batch"]

    def build_command(path, color_count, *flags):
        return build_quantize_command(path, "-c", color_count, "-o", output_path, *flags)

    def time_with_pngquant(paths, dither, color_counts=PALETTE_SIZES):
        flags = ["--dither"] if dither else []
        return [
            measure_median_seconds(
                build_command(path, color_count, *flags),
                build_pngquant_command(path, output_path, color_count, dither),
            )
            for path in paths
            for color_count in color_counts
        ]

    # Each key holds two table cells. Each value is a list of (our seconds, peer seconds).
    timings = {
        "10 megapixels | `pngquant --nofs`": time_with_pngquant(corpus.large_pngs, False),
        "10 megapixels, `--dither` | `pngquant`": time_with_pngquant(corpus.large_pngs, True),
        f"Directory of {_BATCH_SIZE} small photos | two `pngquant --nofs`": [
            measure_median_seconds(
                build_quantize_command(*batch_arguments, "-c", color_count),
                _build_pngquant_batch(batch_photos, "--nofs", color_count),
            )
            for color_count in PALETTE_SIZES
        ],
        "One small photo | `pngquant --nofs`": time_with_pngquant(photos[:6], False),
        "One small photo, `-c 256 --dither` | `pngquant`": time_with_pngquant(
            photos[:6], True, [256]
        ),
        "One small photo | importing numpy, Pillow and click": [
            measure_median_seconds(build_command(path, color_count), _IMPORT_COMMAND, round_count=5)
            for path in photos[:6]
            for color_count in PALETTE_SIZES
        ],
        "12-megapixel JPEG, rotated and tagged | ours, on the plain file": [
            measure_median_seconds(
                build_command(tagged_jpeg, color_count),
                build_command(untagged_jpeg, color_count),
                round_count=5,
            )
            for color_count in PALETTE_SIZES
        ],
    }
    rows = []
    for label, pairs in timings.items():
        seconds, peer_seconds = compute_geometric_means(pairs)
        if seconds < peer_seconds:
            comparison = f"{peer_seconds / seconds:.2f}x as fast"
        else:
            comparison = f"{seconds / peer_seconds:.2f}x as long"
        rows.append([label, f"{seconds:.2f}", f"{peer_seconds:.2f}", comparison])
    return format_table(["Work", "Peer", "Ours, s", "Peer, s", "Ours is"], rows)


def _copy_into_directory(paths, directory):
    """Return _BATCH_SIZE copies, which cycle through `paths`."""
    directory.mkdir()
    return [
        shutil.copy(paths[index % len(paths)], directory / f"{index}.png")
        for index in range(_BATCH_SIZE)
    ]


def _build_site_table(corpus):
    quality_flags = ["--quality", 80, "--skip-if-larger"]
    flag_pairs = [
        (["-c", 256], ["--nofs", 256]),
        (["-c", 256, "--dither"], [256]),
        (quality_flags, ["--quality", "65-80"]),
        ([*quality_flags, "--effort", "fast"], ["--quality", "65-80"]),
    ]
    rows = [_compare_on_site(corpus, *pair) for pair in flag_pairs] if corpus.site_images else []
    headings = ["A site", "Two pngquants", "Seconds", "Time", "Bytes: mean ratio", "In sum"]
    return format_table(headings, rows)


def _compare_on_site(corpus, flags, peer_flags):
    output_directory = corpus.temp_directory / "site-out"
    seconds, peer_seconds = measure_median_seconds(
        build_quantize_command(*corpus.site_images, "-o", output_directory, *flags),
        _build_pngquant_batch(corpus.site_images, *peer_flags),
        round_count=5,
    )
    sizes = [(output_directory / path.name).stat().st_size for path in corpus.site_images]
    peer_sizes = []
    for input_path in corpus.site_images:
        peer_path = input_path.with_suffix(".out")
        peer_sizes.append((peer_path if peer_path.exists() else input_path).stat().st_size)
        peer_path.unlink(missing_ok=True)
    return [
        f"`{' '.join(map(str, flags))}`",
        f"`{' '.join(map(str, peer_flags))}`",
        f"{seconds:.2f} / {peer_seconds:.2f}",
        f"{seconds / peer_seconds:.2f}",
        f"{geometric_mean(sizes) / geometric_mean(peer_sizes):.2f}",
        f"{sum(sizes) / sum(peer_sizes):.2f}",
    ]


def _build_memory_table(corpus, tagged_jpeg):
    output_path = corpus.temp_directory / "out.png"
    rows = []
    for path in (corpus.list_pngs("photos")[0], corpus.large_pngs[0], tagged_jpeg):
        width, height = Image.open(path).size
        command = build_quantize_command(path, "-c", 256, "-o", output_path)
        peaks = [measure_peak_megabytes([*command, flag]) for flag in ("--no-dither", "--dither")]
        budget = 80 + 8 * width * height / 1e6
        label = f"{width}x{height} {path.suffix[1:].upper()}"
        rows.append([label, *map(round, peaks), round(budget)])
    return format_table(["Peak memory, MB", "Plain", "`--dither`", "80 + 8 bytes a pixel"], rows)


def _build_pngquant_batch(paths, *flags):
    """Return a callable that runs pngquant on `paths` in two single-threaded processes.

    It ignores the exit status: pngquant exits 99 and writes nothing if --quality is unreachable.
    """
    command = ["xargs", "-0", "-P2", "-n1", "pngquant", "-f", "--ext", ".out", *map(str, flags)]
    stdin = "\0".join(map(str, paths))
    environment = {**os.environ, "RAYON_NUM_THREADS": "1"}
    return lambda: subprocess.run(command, input=stdin, text=True, env=environment)


def _write_phone_photos(corpus):
    """Write a 12-megapixel JPEG without, then with, an EXIF rotation and a wide-gamut profile."""
    untagged_path = corpus.temp_directory / "untagged.jpg"
    tagged_path = corpus.temp_directory / "tagged.jpg"
    image = Image.open(corpus.large_jpegs[0]).resize((4032, 3024))
    image.save(untagged_path, quality=90, icc_profile=None)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.save(tagged_path, quality=90, exif=exif, icc_profile=_load_wide_gamut_profile(corpus))
    return untagged_path, tagged_path


def _load_wide_gamut_profile(corpus):
    if profile_path := next(corpus.directory.glob("profiles/DisplayP3*.icc"), None):
        return profile_path.read_bytes()
    adobe_rgb_sample = Path(__file__).parent.parent / "samples" / "rocket.jpg"
    return Image.open(adobe_rgb_sample).info["icc_profile"]
