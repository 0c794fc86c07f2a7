"""Standard streams, input limits and system resource limits."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from images import SAMPLES, make_photo, write_image

from quantize import InputError, OutputError, Palette, quantize, system_resources
from quantize.batch.dispatch import Dispatcher, Task
from quantize.cli.command import _expand_wildcards

posix_only = pytest.mark.skipif(
    os.name != "posix", reason="requires POSIX file descriptors and rlimits"
)


@posix_only
def test_write_error_on_unbuffered_stdout_exits_with_1(cli):
    import resource

    with open("out.png", "wb") as file:
        process = subprocess.run(
            cli.build_argv(SAMPLES / "coffee.jpg", "-o", "-"),
            stdout=file,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert process.returncode == 1
    assert os.path.getsize("out.png") == 1000


@posix_only
@pytest.mark.parametrize(
    ("closed_fd", "arguments", "status"),
    [(0, "- -o b.png", 1), (1, "a.png -o -", 1), (1, "a.png", 0), (2, "a.png", 0)],
)
def test_closed_standard_stream_fails_only_if_required(cli, closed_fd, arguments, status):
    write_image(Path("a.png"), make_photo())
    cli(*arguments.split(), status=status, preexec_fn=lambda: os.close(closed_fd))


def test_infinite_stream_is_rejected_from_header():
    class ZeroStream:
        def read(self, size):
            assert size < 100
            return bytes(size)

    with pytest.raises(InputError, match="not a JPEG"):
        quantize(ZeroStream())


def test_frame_count_over_limit_is_rejected():
    frame = b",\0\0\0\0\1\0\1\0\0\2\2D\1\0"
    with pytest.raises(InputError, match="50,000 frames"):
        quantize(b"GIF89a\1\0\1\0\x80\0\0" + bytes(6) + frame * 1_000_000)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have a lower path length limit")
def test_too_deeply_nested_directory_is_output_error():
    with pytest.raises(OutputError, match="too many nested directories"):
        quantize(make_photo()).save(Path(*["d"] * 1100, "a.png"))


def test_palette_files_handle_oversized_values_and_control_characters():
    Path("a.json").write_text('[{"hex": "fff", "share": 1' + "0" * 400 + "}]")
    Path("a.hex").write_text("#" + "1" * 300_000 + "!")
    with pytest.raises(InputError, match="share"):
        Palette.load("a.json")
    with pytest.raises(InputError, match=r"^a\.hex: line 1: .{,100}$"):
        Palette.load("a.hex")
    with pytest.raises(OutputError, match="names of at most"):
        Palette(["red"], ["x" * 70_000]).save("a.ase")
    Palette(["red"], ["a\x1b[2J\0"]).save("a.gpl")
    assert not {0, 0x1B} & set(Path("a.gpl").read_bytes())


def test_wildcard_expansion_skips_existing_paths():
    for name in ("a1.png", "a[1].png"):
        Path(name).touch()
    expanded = list(_expand_wildcards(["a[1].png", "b[1].png", "a?.png"]))
    assert expanded == ["a[1].png", "b[1].png", "a1.png"]


@pytest.mark.parametrize(
    ("membership", "cgroup_files"),
    [
        (
            "0::/pod/job",
            {
                "pod/memory.max": "4096",
                "pod/job/memory.max": "max",
                "pod/job/cpu.max": "50000 100000",
            },
        ),
        (
            "2:memory:/job\n1:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "4096",
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_cgroup_limits_cap_core_count_and_memory(monkeypatch, membership, cgroup_files):
    for name, text in {"cgroup": membership, **cgroup_files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(system_resources, "_PROC_CGROUP_PATH", "cgroup")
    monkeypatch.setattr(system_resources, "_CGROUP_ROOT", ".")
    monkeypatch.setattr(
        system_resources, "_get_cpu_quota", system_resources._get_cpu_quota.__wrapped__
    )
    assert (system_resources.get_core_count(), system_resources.get_memory_limit()) == (1, 4096)


def test_worker_count_does_not_exceed_task_count():
    worker_counts = []

    def create_pool(worker_count):
        worker_counts.append(worker_count)
        return ThreadPoolExecutor(worker_count)

    dispatcher = Dispatcher(64, processes=create_pool)
    tasks = [Task(Path("a"), 1), Task(Path("b"), 2)]
    assert list(dispatcher.run_tasks(lambda source, value: value, tasks)) == [1, 2]
    assert worker_counts == [2]
