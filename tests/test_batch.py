"""Batch runs: input discovery, output paths, shared palettes and executors."""

import glob
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from images import (
    SAMPLES,
    encode_image,
    find_distinct_colors,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    parse_png_chunks,
    to_rgba,
    write_image,
)

from quantize import OptionError, quantize, quantize_files
from quantize.batch import dispatch
from quantize.batch.workers import WorkerPool


def read_tree(directory):
    """Return {relative POSIX path: contents} for every file under `directory`."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file()
    }


def write_inputs(*names):
    for seed, name in enumerate(names):
        write_image(Path("in", name), make_noise(24, 16, seed=seed))


def get_statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def test_directory_is_mirrored_and_invalid_file_does_not_abort_batch(cli):
    write_inputs("a.JPG", "sub/b.c.png", "sub/deep/[x] é 猫.bmp", ".hidden/d.png")
    for name in ("._a.jpg", "notes.txt", "bad.png"):
        Path("in", name).write_text("junk")
    process = cli("in/", status=1)
    assert set(read_tree("in-quantized")) == {"a.png", "sub/b.c.png", "sub/deep/[x] é 猫.png"}
    assert "Total: 4 files (3 ok, 1 failed)" in process.stdout
    assert process.stderr.startswith(f"error: {Path('in/bad.png')}: ")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject non-UTF-8 file names")
def test_non_utf8_file_names_are_converted(cli):
    write_inputs(os.fsdecode(b"\xff\xfe.png"), "b.png")
    cli("in", "--report", "page.html")
    assert os.path.exists(b"in-quantized/\xff\xfe.png")
    assert os.path.exists(cli.run_json("in", "-f")[1]["output"])


@pytest.mark.parametrize(
    "flags", [[], ["--dither"], ["--shared-palette"], ["--quality", 40]], ids=str
)
def test_output_is_independent_of_job_count(cli, flags):
    for index in range(4):
        write_image(Path(f"in/{index}.png"), make_photo(100 + index, 70))
    for jobs in (1, 3):
        cli("in", "-o", f"out{jobs}", "--jobs", jobs, *flags)
    assert read_tree("out1") == read_tree("out3")
    assert len(read_tree("out1")) == 4


def test_colliding_output_names_are_unique_and_order_independent():
    names = ["a.jpg", "a.png", "A.bmp", "a.jpg.png"]
    write_inputs(*names)
    paths = [Path("in", name) for name in names]

    def get_output_names(inputs):
        return {
            outcome.input.name: outcome.output.name
            for outcome in quantize_files(inputs, "out", force=True)
        }

    output_names = get_output_names("in")
    assert output_names == {
        "a.png": "a.png",
        "A.bmp": "A.bmp.png",
        "a.jpg.png": "a.jpg.png",
        "a.jpg": "a.jpg-2.png",
    }
    assert get_output_names(paths) == get_output_names(paths[::-1]) == output_names
    assert read_tree("out") == {
        output_names[path.name]: quantize(path).to_bytes() for path in paths
    }


def test_same_name_in_two_directories_gives_distinct_outputs():
    write_inputs("x/a.png", "y/a.png")
    assert get_statuses(quantize_files(["in/x/a.png", "in/y/a.png"], "flat")) == ["ok"] * 2
    assert set(read_tree("flat")) == {"a.png", "a-2.png"}
    list(quantize_files(["in/x", "in/y"], "both"))
    assert set(read_tree("both")) == {"x/a.png", "y/a.png"}


def test_output_directory_inside_input_is_not_scanned():
    write_inputs("a.png")
    for _ in range(2):
        assert get_statuses(quantize_files("in", "in/out", force=True)) == ["ok"]


@pytest.mark.skipif(os.name == "nt", reason="symlinks require a privilege on Windows")
def test_directory_scan_terminates_on_symlink_loops():
    write_inputs("sub/a.png")
    os.symlink("..", "in/sub/up")
    os.symlink("../..", "in/sub/further")
    os.symlink("self", "in/self")
    assert get_statuses(quantize_files("in")) == ["ok"]


def test_directory_without_images_fails_and_writes_nothing(cli):
    os.mkdir("in")
    assert "contains no images" in cli("in", status=1).stderr
    assert os.listdir() == ["in"]


def test_multiple_inputs_require_output_directory():
    write_inputs("a.png", "b.png")
    with pytest.raises(OptionError, match="directory"):
        quantize_files("in", "one.png")


@pytest.mark.parametrize(
    "options", [{}, {"dither": True}, {"keep": "#123456"}, {"bits": 444}], ids=str
)
def test_shared_palette_writes_identical_color_tables(options):
    for name, image in {
        "a": make_photo(),
        "b": make_icon(),
        "c": make_solid_image((0, 255, 0), 99, 99),
    }.items():
        write_image(Path(f"in/{name}.png"), image)
    outcomes = list(quantize_files("in", "out", colors=16, shared_palette=True, **options))
    assert get_statuses(outcomes) == ["ok"] * 3
    tables = {
        (chunks[b"PLTE"], chunks[b"tRNS"])
        for chunks in map(parse_png_chunks, read_tree("out").values())
    }
    assert len(tables) == 1
    assert len(outcomes[0].palette) == 16
    assert find_distinct_colors(to_rgba("out/c.png")) == {(0, 255, 0, 255)}
    assert to_rgba("out/a.png")[..., 3].min() == 255


def test_shared_palette_is_lossless_if_all_colors_fit():
    images = [
        make_solid_image((200, 0, 0, 255)),
        make_solid_image((0, 0, 200, 40)),
        make_solid_image((0, 0, 0, 0)),
    ]
    paths = [write_image(Path(f"in/{index}.png"), image) for index, image in enumerate(images)]
    for outcome, path in zip(quantize_files("in", shared_palette=True), paths, strict=True):
        assert (to_rgba(outcome.output) == to_rgba(path)).all()


def test_skip_if_larger_copies_original(cli):
    write_image(Path("in/small.jpg"), make_photo(), quality=20)
    write_image(Path("in/large.png"), make_photo())
    records = cli.run_json("in", "-o", "out", "-c", 64, "--skip-if-larger")
    assert [record["status"] for record in records] == ["ok", "kept"]
    assert set(read_tree("out")) == {"large.png", "small.jpg"}
    assert read_tree("out")["small.jpg"] == read_tree("in")["small.jpg"]
    assert (
        get_statuses(quantize_files("in", "out", skip_if_larger=True, skip_existing=True))
        == ["skipped"] * 2
    )


@pytest.mark.parametrize(
    "options", [{"resize": "75x50"}, {"palette": "websafe", "dither": True}, {"bits": 565}], ids=str
)
def test_skip_if_larger_does_not_copy_original_that_violates_options(options):
    write_image(Path("a.jpg"), make_photo(), quality=1)
    (outcome,) = quantize_files("a.jpg", colors=200, skip_if_larger=True, **options)
    assert (outcome.status, outcome.output.name) == ("ok", "a-quantized.png")
    assert outcome.output_bytes > outcome.input_bytes


class RecordingExecutor(ThreadPoolExecutor):
    """Records every future and the peak number of unfinished tasks."""

    def __init__(self):
        super().__init__(8)
        self.futures = []
        self.max_pending_count = 0

    def submit(self, *args):
        pending_count = 1 + sum(not future.done() for future in self.futures)
        self.max_pending_count = max(self.max_pending_count, pending_count)
        self.futures.append(super().submit(*args))
        return self.futures[-1]


def test_pending_task_count_is_bounded():
    write_inputs(*(f"{index}.png" for index in range(60)))
    submitted_counts = []
    with RecordingExecutor() as executor:
        outcomes = quantize_files(
            "in",
            executor=executor,
            jobs=2,
            on_outcome=lambda _: submitted_counts.append(len(executor.futures)),
        )
    assert get_statuses(outcomes) == ["ok"] * 60
    assert len(submitted_counts) == 60
    assert submitted_counts[0] <= 16
    assert executor.max_pending_count <= 4


def test_files_that_exhaust_memory_budget_run_sequentially(monkeypatch):
    write_inputs(*(f"{index}.png" for index in range(9)))
    monkeypatch.setattr(dispatch, "_get_memory_budget", lambda: 24 * 16 * 20)
    with RecordingExecutor() as executor:
        assert get_statuses(quantize_files("in", executor=executor)) == ["ok"] * 9
    assert executor.max_pending_count == 1


def test_process_pool_executor_converts_all_files():
    write_inputs("a.png", "b.png")
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert get_statuses(quantize_files("in", executor=executor, palette="pico8")) == ["ok"] * 2


def test_dask_executor_supports_shared_palette_and_resume():
    from dask.distributed import Client

    write_inputs(*(f"{index}.png" for index in range(6)))
    Path("in/bad.png").write_bytes(encode_image(make_photo())[:99])
    list(quantize_files("in", "local", shared_palette=True))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        options = {"executor": client.get_executor(), "shared_palette": True, "skip_existing": True}
        quantize_files("in", "cluster", **options)
        for index in range(2, 6):
            os.remove(f"cluster/{index}.png")
        resumed_statuses = get_statuses(quantize_files("in", "cluster", **options))
        # Dask caches a result while its future is referenced. Retain every future to check that
        # a cached result is not reused after the input file changes.
        executor = client.get_executor()
        retained_futures = []
        original_submit = executor._client.submit

        def submit_and_retain(*args, **kwargs):
            retained_futures.append(original_submit(*args, **kwargs))
            return retained_futures[-1]

        executor._client.submit = submit_and_retain
        for color in ((255, 0, 0), (0, 0, 255)):
            quantize_files(
                write_image(Path("a.png"), make_solid_image(color)), force=True, executor=executor
            )
            assert find_distinct_colors(to_rgba("a-quantized.png")) == {(*color, 255)}
    assert resumed_statuses == ["skipped"] * 2 + ["ok"] * 4 + ["failed"]
    assert read_tree("cluster") == read_tree("local")


@pytest.mark.parametrize("dither", [False, True])
def test_palette_shared_with_gif_keeps_partial_alpha_in_png(dither):
    inputs = [SAMPLES / "icon.png", SAMPLES / "spinner.gif"]
    png_outcome, gif_outcome = quantize_files(
        inputs, "out", colors=64, shared_palette=True, dither=dither
    )
    assert len(set(to_rgba(png_outcome.output)[..., 3].flat)) > 4
    assert (png_outcome.palette.rgba[:, :3] == gif_outcome.palette.rgba[:, :3]).all()
    assert not np.array(gif_outcome.counts)[png_outcome.palette.rgba[:, 3] < 255].any()


@pytest.mark.parametrize("colors", [2, 8, 24])
def test_shared_palette_of_one_image_dithers_like_unshared_palette(colors):
    path = write_image(Path("a.png"), make_photo(name="rocket.jpg"))
    (outcome,) = quantize_files(path, colors=colors, dither=True, shared_palette=True)
    assert outcome.output.read_bytes() == quantize(path, colors, dither=True).to_bytes()


def test_check_reports_changes_without_writing(cli):
    write_inputs("a.png", "b.png")
    original_files = read_tree(".")
    assert cli("in", "-o", "out", "--check", status=1).stdout.count("would write") == 2
    cli("in", "--in-place", "-c", 4, "--check", status=1)
    assert read_tree(".") == original_files
    cli("in", "-o", "out")
    assert cli("in", "-o", "out", "--check").stdout == ""
    write_image(Path("in/b.png"), make_photo())
    assert [
        record["changed"] for record in cli.run_json("in", "-o", "out", "--check", status=1)
    ] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("pattern", "expected_stems"),
    [
        ("raw", "a b"),
        ("raw/", "a b"),
        ("*.bmp", "a c"),
        ("sub/*.png", "a b"),
        ("./in/a.png", "b c"),
        ("*", ""),
    ],
)
def test_exclude_omits_matching_inputs(pattern, expected_stems):
    write_inputs("a.png", "sub/b.bmp", "sub/raw/c.png")
    for inputs in ("in", sorted(Path("in").rglob("*.*"))):
        outcomes = quantize_files(inputs, check=True, exclude=pattern)
        assert " ".join(outcome.input.stem for outcome in outcomes) == expected_stems
        assert "failed" not in get_statuses(outcomes)


@pytest.mark.parametrize(
    "pattern",
    [
        "raw",
        "in/sub/raw",
        "{root}/in/sub/raw",
        "{root}/in/*/raw/*.png",
        "../raw",
        "../raw/*.png",
        "*.png",
        "raw/*",
    ],
)
@pytest.mark.parametrize(
    "source", [".", "c.png", "../raw", "{root}/in/sub/raw/c.png", "../../../link"]
)
def test_exclude_matches_equivalent_paths(pattern, source, tmp_path, monkeypatch):
    root = tmp_path / "site [1]"
    write_image(root / "in/sub/raw/c.png", make_photo())
    os.symlink(root / "in/sub/raw", root / "link")
    monkeypatch.chdir(root / "in/sub/raw")
    if "{root}" in pattern and "*" in pattern:
        root = Path(glob.escape(str(root)))
    pattern, source = pattern.format(root=root), source.format(root=tmp_path / "site [1]")
    (outcome,) = quantize_files(source, in_place=True, check=True, exclude="other")
    assert outcome.status != "failed", outcome.error
    assert quantize_files(source, in_place=True, check=True, exclude=pattern) == []


def test_leading_wildcard_ignores_ancestors_of_working_directory(cli, monkeypatch):
    for name in ("a.png", "test.png"):
        write_image(Path("latest/site", name), make_photo())
    monkeypatch.chdir("latest/site")
    records = cli.run_json(".", "-o", "out", "--exclude", "*test*")
    assert [record["input"] for record in records] == ["a.png"]
    assert "matches every input" in cli(".", "--in-place", "--exclude", "latest").stderr


def test_large_batch_converts_with_default_process_pool():
    write_inputs(*(f"{index}.png" for index in range(100)))
    Path("in/bad.png").touch()
    outcomes = quantize_files("in", "out", jobs=2)
    assert get_statuses(outcomes) == ["ok"] * 100 + ["failed"]
    assert read_tree("out")["7.png"] == quantize("in/7.png").to_bytes()


@pytest.mark.parametrize(("options", "pool_count"), [({}, 0), ({"quality": 50}, 1)], ids=str)
def test_two_files_use_processes_only_with_a_target(monkeypatch, options, pool_count):
    create_pool = Mock(wraps=WorkerPool)
    monkeypatch.setattr("quantize.batch.workers.WorkerPool", create_pool)
    write_inputs("a.png", "b.png")
    assert get_statuses(quantize_files("in", "out", jobs=2, **options)) == ["ok", "ok"]
    assert create_pool.call_count == pool_count
    assert read_tree("out")["a.png"] == quantize("in/a.png", **options).to_bytes()


def test_worker_processes_get_pillow_settings_and_tolerate_non_string_paths(monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr("sys.path", [*sys.path, None])
    for name in ("a.jpg", "b.jpg"):
        Path(name).write_bytes(encode_image(make_photo(), "JPEG")[:-500])
    assert get_statuses(quantize_files(["a.jpg", "b.jpg"], jobs=2, quality=50)) == ["ok", "ok"]


def test_closed_stdin_fails_one_outcome_on_an_executor(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with ThreadPoolExecutor(1) as executor:
        (outcome,) = quantize_files("-", "out.png", executor=executor)
    assert outcome.status == "failed"
    assert "standard input is closed" in outcome.error
