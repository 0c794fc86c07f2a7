"""Running and timing commands, and formatting tables."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median

PALETTE_SIZES = (16, 256)
_PEAK_RSS_SCRIPT = """import os, sys
print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"""


def build_quantize_command(*arguments):
    return [Path(sys.executable).with_name("quantize"), "--quiet", "--force", *arguments]


def build_pngquant_command(input_path, output_path, color_count, dither):
    dither_flags = [] if dither else ["--nofs"]
    return ["pngquant", "--force", *dither_flags, color_count, input_path, "-o", output_path]


def run_command(command):
    """Run `command` and return its standard output."""
    arguments = [str(argument) for argument in command]
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def measure_peak_megabytes(command):
    # A child inherits its parent's ru_maxrss, so a minimal interpreter spawns `command`.
    peak_kibibytes = int(run_command([sys.executable, "-S", "-c", _PEAK_RSS_SCRIPT, *command]))
    return peak_kibibytes * 1024 / 1e6


def measure_seconds(task):
    """Return the wall time of `task`: a callable, or a command to run as a subprocess."""
    start_time = time.perf_counter()
    if callable(task):
        task()
    else:
        run_command(task)
    return time.perf_counter() - start_time


def measure_median_seconds(*tasks, round_count=3):
    """Return the median wall time of each task over `round_count` interleaved rounds."""
    rounds = [[measure_seconds(task) for task in tasks] for _ in range(round_count)]
    return [median(task_seconds) for task_seconds in zip(*rounds, strict=True)]


def compute_geometric_means(rows):
    """Return the geometric mean of each column of `rows`."""
    return [geometric_mean(column) for column in zip(*rows, strict=True)]


def map_in_parallel(function, argument_tuples):
    """Call `function` on each argument tuple, with one process per CPU. Not for timing."""
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, *zip(*argument_tuples, strict=True)))


def format_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
