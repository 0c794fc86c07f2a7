import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from images import (
    SAMPLES,
    encode_image,
    make_few_color_image,
    make_noise,
    make_photo,
    open_image,
    to_rgba,
    write_image,
)
from PIL import Image

from quantize import __version__, quantize


@pytest.fixture(autouse=True)
def input_photo(working_directory):
    write_image(working_directory / "photo.jpg", make_photo())


def run_in_terminal(argv):
    """Run `argv` with stdout and stderr on a pseudo-terminal. Return (exit code, output)."""
    pty = pytest.importorskip("pty")
    import termios

    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 100))
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    process = subprocess.Popen(argv, stdout=slave_fd, stderr=slave_fd, env=environment)
    os.close(slave_fd)
    output = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(master_fd, 4096):
            output += chunk
    os.close(master_fd)
    return process.wait(), output.decode()


def test_default_run_matches_api_and_prints_stats(cli):
    stdout = cli("photo.jpg", "--colors", 16).stdout
    assert Path("photo-quantized.png").read_bytes() == quantize("photo.jpg", 16).to_bytes()
    for expected_text in ("photo.jpg -> photo-quantized.png", "-> 16", "raw RGB", "PSNR", "time"):
        assert expected_text in stdout
    assert "\x1b" not in stdout


def test_json_stats_match_output(cli):
    (record,) = cli.run_json("photo.jpg", "-c", 5)
    expected = {
        "input": "photo.jpg",
        "output": "photo-quantized.png",
        "status": "ok",
        "width": 150,
        "height": 100,
        "colors": 5,
        "input_bytes": os.path.getsize("photo.jpg"),
        "output_bytes": os.path.getsize("photo-quantized.png"),
        "psnr": quantize("photo.jpg", 5).stats.psnr,
    }
    assert expected.items() <= record.items()
    assert record["seconds"] > 0
    assert cli.run_json(write_image(Path("few.png"), make_few_color_image(3)))[0]["psnr"] is None
    assert cli.run_json("missing.png", status=1)[0].keys() == record.keys()


def test_larger_output_is_reported_with_skip_if_larger_hint(cli):
    process = cli("photo.jpg", "-c", 256)
    assert "grew by" in process.stdout
    assert "--skip-if-larger" in process.stderr


def test_quiet_suppresses_stdout_and_stderr(cli):
    process = cli("photo.jpg", "-c", 256, "--quiet")
    assert process.stdout == process.stderr == ""


def test_existing_output_is_overwritten_only_with_force(cli):
    output = Path("photo-quantized.png")
    output.write_text("existing")
    assert "--force" in cli("photo.jpg", status=1).stderr
    assert cli.run_json("photo.jpg", "--skip-existing")[0]["status"] == "skipped"
    assert output.read_text() == "existing"
    cli("photo.jpg", "--force")
    assert open_image(output).mode == "P"


def test_output_format_follows_suffix_or_format_flag(cli):
    cli("photo.jpg", "-o", "deep/er/out.GIF")
    cli("photo.jpg", "--format", "WebP")
    cli("photo.jpg", "-o", "directory")
    assert (to_rgba("deep/er/out.GIF") == to_rgba("photo-quantized.webp")).all()
    assert (to_rgba("directory/photo.png") == to_rgba("photo-quantized.webp")).all()


@pytest.mark.parametrize("arguments", [["-"], ["-", "-o", "-", "--json"], ["photo.jpg", "-o", "-"]])
def test_stdout_contains_only_image_bytes(cli, arguments):
    process = cli(*arguments, input=Path("photo.jpg").read_bytes())
    assert process.stdout == quantize("photo.jpg").to_bytes()
    assert process.stderr


def test_terminal_shows_swatches_and_progress_but_rejects_image_output(cli):
    assert "\x1b[48;2;" in run_in_terminal(cli.build_argv("photo.jpg"))[1]
    assert "\x1b[48;2;" in run_in_terminal(cli.build_argv("photo.jpg", "--extract"))[1]
    assert "0/3" in run_in_terminal(cli.build_argv(SAMPLES / "sprites", "-o", "out"))[1]
    assert "frame" in run_in_terminal(cli.build_argv(SAMPLES / "spinner.gif", "-o", "out"))[1]
    status, output = run_in_terminal(cli.build_argv("photo.jpg", "-o", "-"))
    assert status == 2
    assert "terminal" in output


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids control characters in file names")
def test_control_characters_in_file_names_are_escaped_on_terminal(cli):
    name = "\x1b]0;title\x07\n.png"
    write_image(Path("in", name), make_noise(8, 8))
    Path("in", f"bad{name}").touch()
    output = run_in_terminal(cli.build_argv("in"))[1]
    assert "\x07" not in output
    assert output.count(r"\x1b]0;title\x07\n.png") == 3


@pytest.mark.parametrize(
    ("flags", "expected_words"),
    [
        ("-c 0", "--colors"),
        ("-c many", "--colors"),
        ("--max-size lots", "--max-size"),
        ("-o out.jpg", "JPEG png"),
        ("-o out.png --format gif", "--format out.png"),
        ("--force --skip-existing", "--force --skip-existing"),
        ("--in-place -o out.png", "--in-place --output"),
        ("--shared-palette --skip-if-larger", "--shared-palette --skip-if-larger"),
        ("--palette bw --keep red", "--palette --keep"),
        ("--palette bw --bits 565", "--palette --bits"),
        ("--palette nothing", "--palette gameboy"),
        ("--no-dither --dither-method bayer", "--no-dither --dither-method"),
        ("--extract --dither", "--extract --dither"),
        ("--extract --no-dither", "--extract dither"),
        ("--extract --palette bw", "--extract --palette"),
        ("--extract --in-place", "--extract --in-place"),
        ("--extract --quality 70", "--extract --quality"),
        ("--ignore white", "--ignore --extract"),
        ("--recolor bw", "--recolor --palette"),
        ("--palette bw --recolor gray4", "--recolor --palette"),
        ("-c 1 --keep red --keep blue", "--keep --colors"),
        ("--keep #123456 --bits 444", "--keep --bits"),
        ("--compare 4,8 -c 4", "--compare --colors"),
        ("--background red --alpha-threshold 9", "--background --alpha-threshold"),
    ],
)
def test_usage_error_names_flags_and_writes_nothing(cli, flags, expected_words):
    message = cli("photo.jpg", *flags.split(), status=2).stderr
    assert all(word in message for word in expected_words.split()), message
    assert os.listdir() == ["photo.jpg"]


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"", "empty"),
        (b"hello", "not a JPEG"),
        (encode_image(make_photo())[:999], "truncated"),
        (None, "No such"),
    ],
    ids=["empty", "text", "truncated", "missing"],
)
def test_invalid_input_prints_one_line_error(cli, data, expected_message):
    if data is not None:
        Path("bad.png").write_bytes(data)
    process = cli("bad.png", status=1)
    assert process.stderr.count("\n") == process.stderr.count("bad.png") == 1
    assert expected_message in process.stderr
    assert not process.stdout


def test_max_pixels_limit_is_inclusive(cli):
    assert "--max-pixels" in cli("photo.jpg", "--max-pixels", 14_999, status=1).stderr
    cli("photo.jpg", "--max-pixels", 15_000)


def test_invalid_icc_profile_prints_warning(cli):
    Image.fromarray(make_photo()).save("invalid.png", icc_profile=b"nonsense")
    assert "warning: invalid.png: the color profile" in cli("invalid.png").stderr


def test_help_and_version_print_to_stdout(cli):
    assert cli("--version").stdout == f"quantize {__version__}\n"
    assert "Examples:" in cli("--help").stdout


def test_backticks_in_file_name_are_not_rewritten_as_flag(cli):
    Path("`force`-quantized.png").touch()
    write_image(Path("`force`.png"), make_photo())
    process = cli("`force`.png", "--report", "page.html", status=1)
    message = "`force`-quantized.png already exists; use --force or --skip-existing"
    assert process.stderr == f"error: `force`.png: {message}\n"
    assert message in Path("page.html").read_text("utf-8")


def test_worker_errors_use_flag_names(cli):
    write_image(Path("b.png"), make_photo())
    assert cli("photo.jpg", "b.png", "--max-pixels", 9, status=1).stderr.count("--max-pixels") == 2
