import os
from pathlib import Path

import numpy as np
import pytest
from images import (
    SAMPLES,
    find_distinct_colors,
    make_icon,
    make_noise,
    make_photo,
    make_solid_image,
    open_image,
    to_rgba,
    write_image,
)

from quantize import compare, quantize
from quantize.color.pixels import pack_pixels
from quantize.views.preview import find_max_error_region

# Windows forbids angle brackets in file names.
MARKUP_NAME = "&amp;$data" if os.name == "nt" else "<img src=x onerror=alert(1)>&amp;$data<!--"


@pytest.mark.parametrize(
    "image",
    [
        make_photo(),
        make_icon(),
        make_noise(1, 1),
        make_noise(3000, 1),
        make_noise(1, 3000),
        make_solid_image((0,) * 4),
        SAMPLES / "spinner.gif",
    ],
    ids=["photo", "icon", "pixel", "row", "column", "transparent", "animation"],
)
@pytest.mark.parametrize("colors", [1, 256])
def test_preview_contains_every_opaque_palette_color(image, colors):
    result = quantize(image, colors, background="white" if colors == 1 else None)
    sheet = result.preview("sheet.png")
    assert open_image("sheet.png").size == sheet.size
    assert sheet.width >= 800
    sheet_colors = {color for _, color in sheet.getcolors(1 << 24)}
    opaque_colors = {tuple(row[:3]) for row in result.palette.rgba.tolist() if row[3] == 255}
    assert opaque_colors or not to_rgba(image).any()  # Only the fully transparent image has none.
    assert opaque_colors <= sheet_colors


def test_zoom_region_contains_largest_error():
    image = make_solid_image((9, 9, 9), 700, 500)
    image[401:405, 123:127] = 255
    left, top, right, bottom = find_max_error_region(
        pack_pixels(image), pack_pixels(image[0, :1]), np.zeros((500, 700), "u1")
    )
    assert left <= 123 < 127 <= right
    assert top <= 401 < 405 <= bottom


def test_comparison_sheet_contains_palette_of_each_size():
    sheet_colors = find_distinct_colors(np.asarray(compare(make_photo(), [2, 5])))
    assert {*quantize(make_photo(), 2).palette, *quantize(make_photo(), 5).palette} <= sheet_colors


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--preview s.png", "s.png"),
        ("--compare 4,8", "a-compare.png"),
        ("--report r.html", "r.html"),
    ],
)
def test_preview_comparison_and_report_overwrite_only_with_force(cli, flags, name):
    write_image(Path("a.png"), make_photo())
    Path(name).write_text("existing")
    assert "already exists" in cli("a.png", *flags.split(), status=1).stderr
    assert sorted(os.listdir()) == sorted(["a.png", name])
    cli("a.png", *flags.split(), "--skip-existing", status=int("compare" not in flags))
    assert Path(name).read_text() == "existing"
    cli("a.png", *flags.split(), "--force")
    assert os.path.getsize(name) > 10_000
