"""Numbered frames to GIF, compared with gifski at an equal mean score."""

from statistics import mean

import numpy as np
from PIL import Image, ImageSequence
from skimage.filters import gaussian

from benchmarks.metrics import compute_butteraugli, compute_score
from benchmarks.tools import (
    build_quantize_command,
    format_table,
    measure_median_seconds,
    run_command,
)

_FPS = 10
_PEER_QUALITIES = (60, 75, 90)
_MEASURED_FRAME_INTERVAL = 3
_FLICKER_SIGMA = 1.5
# Text is illegible at the width of a film.
_WIDTHS = {"film": 400, "screen": 800}


def generate_tables(corpus):
    headings = ["Clip", "Flags", "Mean score", "Bytes", "Flicker", "Butteraugli", "Time"]
    rows = []
    for video in corpus.list_videos():
        rows += _compare_clip(video, corpus.temp_directory / f"frames-{video.stem}")
    yield format_table(headings, rows)


def read_gif_frames(path, fps):
    """Return an RGB image for each tick, because encoders may merge identical frames."""
    return [
        frame.convert("RGB")
        for frame in ImageSequence.Iterator(Image.open(path))
        for _ in range(round(frame.info["duration"] * fps / 1000))
    ]


def _compare_clip(video, directory):
    directory.mkdir()
    width = _WIDTHS["screen" if "screen" in video.stem else "film"]
    filters = f"fps={_FPS},scale={width}:-2:flags=lanczos"
    run_command(["ffmpeg", "-i", video, "-vf", filters, directory / "%04d.png"])
    paths, output_path = sorted(directory.iterdir()), directory.with_suffix(".gif")
    originals = [Image.open(path).convert("RGB") for path in paths]
    peer_results = []
    for quality in _PEER_QUALITIES:
        peer_command = ["gifski", "-r", _FPS, "-W", width, "-Q", quality, "-o", output_path, *paths]
        run_command(peer_command)
        peer_results.append(_measure_gif(originals, output_path))
    peer_scores, *peer_columns = np.transpose(peer_results)

    for flags in ([], ["--quality", "65"]):
        command = build_quantize_command(directory, "--fps", _FPS, *flags, "-o", output_path)
        peer_seconds, seconds = measure_median_seconds(peer_command, command)
        score, log_size, flicker, distance = _measure_gif(originals, output_path)
        peer_log_size, peer_flicker, peer_distance = (
            np.polyval(np.polyfit(peer_scores, column, 1), score) for column in peer_columns
        )
        yield [
            video.stem,
            f"`{' '.join(flags)}`" if flags else "none",
            f"{score:.1f}",
            f"**{np.exp(log_size - peer_log_size):.2f}**",
            f"{flicker / peer_flicker:.2f}",
            f"{distance / peer_distance:.2f}",
            f"{seconds / peer_seconds:.1f}",
        ]


def _measure_gif(originals, path):
    """Return the mean score, the log of the bytes, the flicker and the mean Butteraugli."""
    pairs = list(zip(originals, read_gif_frames(path, _FPS), strict=False))
    indices = range(1, len(pairs), _MEASURED_FRAME_INTERVAL)

    def compute_error_change(index):
        before, after = (np.subtract(*pair, dtype=float) for pair in pairs[index - 1 : index + 1])
        return np.mean(gaussian(after - before, _FLICKER_SIGMA, channel_axis=2) ** 2)

    return (
        mean(compute_score(*pairs[index]) for index in indices),
        np.log(path.stat().st_size),
        mean(map(compute_error_change, indices)) ** 0.5,
        mean(compute_butteraugli(*pairs[index]) for index in indices[::2]),
    )
