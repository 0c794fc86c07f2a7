"""Array-like inputs, masks, threads and worker processes, as applications use them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from images import make_noise, make_photo, make_solid_image, write_image

from quantize import OptionError, extract_palette, quantize
from quantize.kmeans import kmeans


class Tensor:
    def __init__(self, array):
        self._array = array

    def __array__(self, dtype=None, copy=None):
        return self._array


def run_python(script, **environment):
    command = [sys.executable, "-X", "dev", "-c", script]
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=60, env=os.environ | environment
    )
    assert process.returncode == 0, process.stderr
    return process


def test_array_protocol_works_in_both_directions():
    pixels = make_photo()
    assert np.array_equal(np.asarray(quantize(Tensor(pixels))), quantize(pixels).to_array())
    assert extract_palette(Tensor(pixels)).hex == extract_palette(pixels).hex
    assert len(quantize([Tensor(pixels), Tensor(pixels[::-1])]).durations) == 2


def test_float_centers_are_a_palette():
    pixels = make_photo()
    centers = kmeans(pixels.reshape(-1, 3), 5).centers
    expected = [tuple(row) for row in np.rint(centers).astype(int).tolist()]
    assert list(quantize(pixels, palette=centers).palette) == expected
    assert list(quantize(pixels, palette=Tensor(centers)).palette) == expected
    with pytest.raises(OptionError, match="0 to 255"):
        quantize(pixels, palette=centers / 255)


@pytest.mark.parametrize(
    "options", [{"rotate": 90}, {"rotate": 180}, {"resize": "20x"}, {"rotate": 270, "resize": "9x"}]
)
def test_mask_follows_transforms(options):
    pixels = make_solid_image((0, 0, 255), 40, 40)
    pixels[:20, :20] = (255, 0, 0)
    mask = np.zeros((40, 40), np.uint8)
    mask[2:10, 2:10] = 255
    for source in (mask, write_image(Path("mask.png"), mask), "mask.png"):
        assert extract_palette(pixels, 1, mask=source, **options)[0] == pytest.approx(
            (255, 0, 0), abs=4
        )


def test_one_extracted_color_is_dominant_color():
    pixels = make_noise(50, 50) // 32 + make_solid_image((236, 222, 16), 50, 50)
    pixels[:20] = (20, 60, 240)
    assert extract_palette(pixels, 1)[0] == pytest.approx((239, 225, 19), abs=5)


def test_thread_can_outlive_main_thread():
    process = run_python(
        "import threading, numpy as np\n"
        "def run():\n"
        "    threading.main_thread().join()\n"
        "    import quantize\n"
        "    pixels = np.random.default_rng(0).integers(0, 256, (1100, 1100, 3), np.uint8)\n"
        "    print(quantize.quantize(pixels, 8).to_bytes()[1:4].decode())\n"
        "threading.Thread(target=run).start()\n"
    )
    assert (process.stdout.strip(), process.stderr) == ("PNG", "")


def test_workers_tolerate_printing_at_startup_and_close_pipes():
    for index in range(8):
        write_image(Path(f"in/{index}.png"), make_photo(600, 400))
    Path("sitecustomize.py").write_text("print('hello', end='')", "utf-8")
    process = run_python(
        "import quantize\n"
        "print([outcome.status for outcome in quantize.quantize_files('in', 'out', jobs=2)])",
        PYTHONPATH=os.pathsep.join([os.getcwd(), *sys.path]),
    )
    assert process.stdout.count("'ok'") == 8
    assert "ResourceWarning" not in process.stderr
