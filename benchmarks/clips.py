"""Video to GIF, compared with ffmpeg and gifsicle."""

import json
import time
from statistics import mean

from benchmarks.gifski import read_gif_frames
from benchmarks.metrics import compute_score
from benchmarks.tools import (
    build_quantize_command,
    format_table,
    measure_peak_megabytes,
    measure_seconds,
    run_command,
)

_FPS = 10
_SCORED_FRAME_INTERVAL = 12


def generate_tables(corpus):
    videos = corpus.list_videos()
    yield format_table(
        ["`--max-size 1MB`", "Chosen", "Bytes", "Worst score", "Seconds: ours / ffmpeg", "Peak MB"],
        [_measure_max_size(video, corpus.temp_directory) for video in videos],
    )
    for video in videos:
        if "screen" in video.stem:
            yield _build_full_size_table(video, corpus.temp_directory)


def _measure_max_size(video, temp_directory):
    command = build_quantize_command(video, "--max-size", "1MB", "-o", temp_directory / "a.gif")
    start_time = time.perf_counter()
    stdout = run_command([*command, "--json"])
    seconds = time.perf_counter() - start_time
    stats = json.loads(stdout)
    peer_seconds = measure_seconds(_build_ffmpeg_command(video, temp_directory / "b.gif", "null"))
    return [
        video.stem,
        f"{stats['width']}x{stats['height']}, {stats['fps']:g} a second",
        f"{stats['output_bytes']:,}",
        f"{stats['score']:.1f}",
        f"{seconds:.1f} / {peer_seconds:.1f}",
        round(measure_peak_megabytes(command)),
    ]


def _build_full_size_table(video, temp_directory):
    output_path = temp_directory / "a.gif"
    peer_path = temp_directory / "b.gif"
    run_command(build_quantize_command(video, "--fps", _FPS, "-o", output_path))
    run_command(_build_ffmpeg_command(video, peer_path, f"fps={_FPS}:round=up"))
    run_command(["gifsicle", "-b", "-O3", "--lossy=60", peer_path])
    reference_paths = _extract_reference_frames(video, temp_directory)
    outputs = {"quantize": output_path, "ffmpeg, then `gifsicle -O3 --lossy=60`": peer_path}
    rows = []
    for tool, path in outputs.items():
        frames = read_gif_frames(path, _FPS)[::_SCORED_FRAME_INTERVAL]
        score = mean(map(compute_score, reference_paths, frames))
        rows.append([tool, f"{path.stat().st_size:,}", f"{score:.1f}"])
    return format_table([f"{video.stem}, full size, {_FPS} a second", "Bytes", "Mean score"], rows)


def _build_ffmpeg_command(input_path, output_path, input_filter):
    filter_graph = f"{input_filter},split[a][b];[a]palettegen[p];[b][p]paletteuse"
    return ["ffmpeg", "-y", "-i", input_path, "-filter_complex", filter_graph, output_path]


def _extract_reference_frames(video, directory):
    filters = f"fps={_FPS}:round=up,select=not(mod(n\\,{_SCORED_FRAME_INTERVAL}))"
    flags = ["-vf", filters, "-vsync", "0", "-sws_flags", "accurate_rnd+full_chroma_int"]
    run_command(["ffmpeg", "-y", "-i", video, *flags, directory / "frame%03d.png"])
    return sorted(directory.glob("frame*.png"))
