"""Time of each feature on each input type, through the command and the API."""

from functools import partial

from PIL import Image

from benchmarks.corpus import TEN_MEGAPIXELS
from benchmarks.tools import (
    build_quantize_command,
    format_table,
    measure_median_seconds,
    measure_peak_megabytes,
)
from quantize import extract_palette, quantize, quantize_files

FEATURES = {
    "16 colors": {},
    "256 colors": {"colors": 256},
    "dither": {"colors": 64, "dither": True},
    "blue noise": {"colors": 64, "dither_method": "blue-noise"},
    "e-paper": {"palette": "epaper7", "dither": True},
    "GIF": {"format": "gif"},
    "WebP": {"format": "webp"},
}


def generate_tables(corpus):
    output_directory = corpus.temp_directory / "scaled"
    yield _build_feature_table(corpus, output_directory)
    yield _build_batch_table(corpus, output_directory)


def _build_feature_table(corpus, output_directory):
    path = corpus.temp_directory / "input.png"
    base_command = build_quantize_command(path, "-o", output_directory)
    rows = []
    for label, image in _generate_inputs(corpus):
        image.save(path, compress_level=1)
        max_size = 1500 + min(image.width * image.height // 6, 200_000)
        cells = []
        for options in (*FEATURES.values(), {"max_size": max_size, "resize": "auto"}):
            command = [*base_command, *_to_flags(options)]
            cells.append(_time_command_and_api(command, partial(_quantize_to_bytes, path, options)))
        command = build_quantize_command(path, "--extract")
        cells.append(_time_command_and_api(command, partial(extract_palette, path)))
        peak_megabytes = measure_peak_megabytes([*base_command, "-c", 256])
        rows.append([label, *cells, round(peak_megabytes)])
    headings = ["Seconds: command / API", *FEATURES, "size target", "extract", "Peak MB"]
    return format_table(headings, rows)


def _build_batch_table(corpus, output_directory):
    batches = {
        "5,000 files of 32x32": ([_write_tiles(corpus)], {}),
        "A site, `-c 256`": (corpus.site_images, {"colors": 256}),
        "`colorful`, `-c 256 --dither`": (
            corpus.list_pngs("colorful"),
            {"colors": 256, "dither": True},
        ),
        "`sprites`, on one palette": (
            corpus.list_originals("sprites"),
            {"shared_palette": True, "alpha_threshold": 128},
        ),
        "`clips`, `--max-size 1MB`": (corpus.list_videos(), {"max_size": "1MB"}),
    }
    rows = []
    for index, (label, (inputs, options)) in enumerate(batches.items()):
        if not inputs:
            continue
        command_directory = output_directory / f"command{index}"
        api_directory = output_directory / f"api{index}"
        command_seconds, api_seconds = measure_median_seconds(
            build_quantize_command(*inputs, "-o", command_directory, *_to_flags(options)),
            partial(quantize_files, inputs, api_directory, force=True, **options),
            round_count=1 if "max_size" in options else 3,
        )
        rows.append([label, f"{command_seconds:.2f}", f"{api_seconds:.2f}"])
    return format_table(["Many files, seconds", "Command", "API"], rows)


def _generate_inputs(corpus):
    translucent = corpus.build_mosaic((1536, 1024))
    translucent.putalpha(Image.radial_gradient("L").resize(translucent.size))
    yield "32x32 icon", translucent.resize((32, 32))
    for path in corpus.list_originals("screens")[-2:-1]:
        yield "Screenshot", Image.open(path)
    yield "Photo, 0.4 MP", corpus.build_mosaic((768, 512))
    yield "Photo, 10 MP", corpus.build_mosaic(TEN_MEGAPIXELS)


def _write_tiles(corpus):
    """Write 5,000 PNGs of 32x32 pixels and return their directory."""
    directory = corpus.temp_directory / "tiny"
    directory.mkdir()
    mosaic = corpus.build_mosaic(TEN_MEGAPIXELS)
    for index in range(5000):
        x = 38 * (index % 100)
        y = 50 * (index // 100)
        mosaic.crop((x, y, x + 32, y + 32)).save(directory / f"{index}.png")
    return directory


def _quantize_to_bytes(path, options):
    return quantize(path, **options).to_bytes()


def _to_flags(options):
    for name, value in options.items():
        yield "--" + name.replace("_", "-")
        if value is not True:
            yield value


def _time_command_and_api(command, api_call):
    """Return a table cell with the seconds of `command` and of `api_call`."""
    command_seconds, api_seconds = measure_median_seconds(command, api_call)
    precision = 3 if api_seconds < 0.1 else 2
    return f"{command_seconds:.2f} / {api_seconds:.{precision}f}"
