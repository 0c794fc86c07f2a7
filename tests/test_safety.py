"""Inputs and existing outputs survive path aliasing, write errors and signals."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from images import SAMPLES, make_photo, open_image, write_image

from quantize import OutputError, quantize, quantize_files

pytestmark = pytest.mark.skipif(
    os.name != "posix", reason="requires POSIX links, modes and signals"
)


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("in/a.png -o in/a.png", 1),
        ("in/a.png -o symlink.png", 1),
        ("in/a.png -o hardlink.png", 1),
        ("in/a.png -o linked/a.png", 1),
        ("symlink.png -o in/a.png", 1),
        ("in -o in", 1),
        ("in -o linked", 1),
        ("in/a.png --palette in/b.png -o in/b.png", 1),
        ("in/a.png --extract -o in/a.png", 1),
        ("in/a.png --preview in/a.png", 1),
        ("in/a.png -o x.png --preview x.png", 1),
        ("in/a.png --report in/a.png", 1),
        ("in/a.png --compare 2,4 -o symlink.png", 1),
        ("in/a.png --in-place --format gif", 1),
    ],
)
def test_no_input_is_overwritten(cli, arguments, status):
    write_image(Path("in/a.png"), make_photo())
    write_image(Path("in/b.png"), make_photo(9, 9))
    os.symlink("in/a.png", "symlink.png")
    os.link("in/a.png", "hardlink.png")
    os.symlink("in", "linked")
    expected = read_all_files()
    cli(*arguments.split(), "--force", status=status)
    assert read_all_files() == expected


def test_output_does_not_overwrite_other_batch_input(cli):
    write_image(Path("a.jpg"), make_photo())
    expected = write_image(Path("a-quantized.png"), make_photo(9, 9)).read_bytes()
    cli("a.jpg", "a-quantized.png", "--force", status=1)
    assert Path("a-quantized.png").read_bytes() == expected
    assert Path("a-quantized-quantized.png").exists()


def test_in_place_preserves_format_mode_and_symlinks(cli):
    write_image(Path("in/a.png"), make_photo()).chmod(0o640)
    write_image(Path("in/c.bmp"), make_photo())
    jpeg_bytes = write_image(Path("in/b.jpg"), make_photo()).read_bytes()
    os.symlink("a.png", "in/link.png")
    statuses = [record["status"] for record in cli.run_json("in", "--in-place", "-c", 16)]
    assert statuses == ["ok", "skipped", "ok", "skipped"]
    assert (open_image("in/a.png").mode, open_image("in/c.bmp").format) == ("P", "BMP")
    assert stat.S_IMODE(os.stat("in/a.png").st_mode) == 0o640
    assert os.path.islink("in/link.png")
    assert "JPEG" in cli("in/b.jpg", "--in-place", status=1).stderr
    assert Path("in/b.jpg").read_bytes() == jpeg_bytes


def test_new_file_mode_respects_umask(cli):
    cli(SAMPLES / "logo.png", "-o", "out.png", umask=0o027)
    assert stat.S_IMODE(os.stat("out.png").st_mode) == 0o640


def test_write_error_leaves_original_intact(cli):
    import resource

    write_image(Path("a.png"), make_photo())
    expected = read_all_files()
    process = cli(
        "a.png",
        "--in-place",
        "--colors=16",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert "cannot be written" in process.stderr
    assert read_all_files() == expected


def test_interrupted_write_keeps_old_file_and_removes_temporary_file(monkeypatch):
    def raise_interrupt(*paths):
        raise KeyboardInterrupt

    Path("out.png").write_text("old")
    monkeypatch.setattr(os, "replace", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        quantize(make_photo()).save("out.png")
    assert read_all_files() == {Path("out.png"): b"old"}


def test_output_created_during_run_is_not_overwritten():
    inputs = [write_image(Path(name), make_photo()) for name in ("a.jpg", "b.jpg")]
    outcomes = quantize_files(
        inputs, "out", on_outcome=lambda _: Path("out/b.png").write_text("existing")
    )
    assert [outcome.status for outcome in outcomes] == ["ok", "failed"]
    assert Path("out/b.png").read_text() == "existing"


def start_batch(cli, file_count):
    """Start converting `file_count` identical inputs; return the process after its first record."""
    first_input = write_image(Path("in/0.png"), make_photo(600, 400))
    for index in range(1, file_count):
        os.link(first_input, f"in/{index}.png")
    argv = cli.build_argv("in", "-o", "out", "--jobs", 2, "--json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # If pytest runs as a shell background job, SIGINT is ignored and the child would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(argv, text=True, start_new_session=True, **pipes)
    signal.signal(signal.SIGINT, previous_handler)
    process.stdout.readline()
    return process


def count_complete_outputs():
    """Assert that every file in out/ is a complete output, and return the file count."""
    contents = [path.read_bytes() for path in Path("out").iterdir()]
    assert set(contents) == {quantize("in/0.png").to_bytes()}
    return len(contents)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_batch_without_partial_outputs(cli, signal_number):
    process = start_batch(cli, 500)
    os.killpg(process.pid, signal_number)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 128 + signal_number
    assert count_complete_outputs() < 400


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
def test_killed_worker_fails_only_one_file(cli):
    process = start_batch(cli, 60)
    for stat_path in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat_path.read_text().rpartition(")")[2].split()[1]) == process.pid:
                os.kill(int(stat_path.parent.name), signal.SIGKILL)
                break
        except OSError:  # The process exited after the glob.
            continue
    stderr = process.communicate(timeout=100)[1]
    assert process.returncode == 1
    assert stderr.count("worker was killed") == 1
    assert count_complete_outputs() == 59


def test_empty_path_is_usage_error(cli):
    write_image(Path("a.png"), make_photo())
    expected = read_all_files()
    cli("", "--in-place", status=2)
    cli("a.png", "-o", "", status=2)
    assert read_all_files() == expected


def test_in_place_skips_symlink_to_file_outside_directory(cli):
    expected = write_image(Path("outside.png"), make_photo()).read_bytes()
    os.mkdir("in")
    os.symlink("../outside.png", "in/link.png")
    assert cli.run_json("in", "--in-place")[0]["status"] == "skipped"
    assert Path("outside.png").read_bytes() == expected


def test_file_redirected_to_stdin_is_not_overwritten(cli):
    with open(write_image(Path("a.png"), make_photo()), "rb") as file:
        assert "is an input" in cli("-", "-o", "a.png", "-f", stdin=file, status=1).stderr


def test_palette_save_overwrites_swatch_strip_but_not_other_images():
    palette = quantize(make_photo()).palette
    for _ in range(2):
        palette.save("strip.png")
    for size in ((150, 100), (32, 32)):
        expected = write_image(Path("a.png"), make_photo(*size)).read_bytes()
        with pytest.raises(OutputError, match="is an image"):
            palette.save("a.png")
        assert Path("a.png").read_bytes() == expected


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="requires /dev/full")
def test_enospc_on_stdout_prints_one_line_error(cli):
    with open("/dev/full", "w") as full_device:
        argv = cli.build_argv(SAMPLES / "logo.png", "--extract")
        process = subprocess.run(argv, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr) == (1, "error: No space left on device\n")


@pytest.mark.parametrize("name", ["a.png", "b.png", "palette.png"])
def test_save_protects_every_input_file(name):
    write_image(Path("a.png"), make_photo())
    write_image(Path("b.png"), make_photo()[::-1])
    write_image(Path("palette.png"), make_photo(3, 3))
    expected = read_all_files()
    with pytest.raises(OutputError, match="is an input"):
        quantize(["a.png", open_image("b.png")], palette="palette.png").save(name)
    assert read_all_files() == expected
