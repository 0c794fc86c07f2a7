"""The HTML report, as Chromium displays it."""

import base64
import os
from pathlib import Path

import numpy as np
import pytest
from images import (
    make_noise,
    make_photo,
    open_image,
    to_rgba,
    write_image,
)

from quantize import Palette, quantize, quantize_files
from quantize.views.report import Report
from quantize.views.thumbnails import build_report_images

# Windows forbids angle brackets in file names.
MARKUP_NAME = "&amp;$data" if os.name == "nt" else "<img src=x onerror=alert(1)>&amp;$data<!--"


@pytest.fixture
def page(browser):
    """A browser page that fails the test on any error, dialog, log message or network request."""
    page = browser.new_page()
    unexpected_events = []

    def record_network_request(request):
        if not request.url.startswith(("file:", "data:")):
            unexpected_events.append(request)

    for event_name in ("pageerror", "dialog", "console"):
        page.on(event_name, lambda event: unexpected_events.append(event))
    page.on("request", record_network_request)
    yield page
    page.close()
    assert not unexpected_events


@pytest.fixture
def report_url(working_directory):
    for name, width in (("b", 300), ("a", 40), (MARKUP_NAME, 150)):
        write_image(Path(f"in/{name}.png"), make_photo(width, 100))
    Path(f"in/bad{MARKUP_NAME}.png").touch()
    palette = Palette(["red", "black", "white"], [f"</script>{MARKUP_NAME}", "", ""])
    list(quantize_files("in", palette=palette, report="report.html"))
    return (working_directory / "report.html").as_uri()


def get_listed_names(page):
    return page.locator("tbody td:first-child").all_inner_texts()


def test_report_lists_results_and_escapes_names(page, report_url):
    page.goto(report_url)
    assert get_listed_names(page) == [
        f"{MARKUP_NAME}.png",
        "a.png",
        "b.png",
        f"bad{MARKUP_NAME}.png failed",
    ]
    assert page.inner_text("#failures li") == f"bad{MARKUP_NAME}.png: the file is empty"
    assert page.locator("#palette li").first.inner_text() == f"#ff0000 </script>{MARKUP_NAME}"
    assert page.inner_text("#totals").split()[:2] == ["Files", "4"]
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth)") == [150, 150]


def test_report_supports_keyboard_navigation(page, report_url):
    page.goto(report_url)
    page.get_by_role("button", name="After").press("Enter")
    assert get_listed_names(page)[:3] == ["a.png", f"{MARKUP_NAME}.png", "b.png"]
    page.keyboard.press("Enter")
    assert get_listed_names(page)[0] == "b.png"
    page.get_by_role("button", name="b.png").press("Space")
    assert page.inner_text("#viewer-name") == "b.png"
    initial_screenshot = page.locator("#stage").screenshot()
    page.locator("#slider").press("Home")
    assert page.locator("#stage").screenshot() != initial_screenshot


def test_report_supports_color_schemes_and_narrow_viewport(page, report_url):
    page.set_viewport_size({"width": 360, "height": 700})
    corner_lumas = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.goto(report_url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        corner_lumas.append(open_image(page.screenshot()).convert("L").getpixel((1, 1)))
    assert corner_lumas[0] > 200 > 60 > corner_lumas[1]


def test_report_of_5000_files_is_size_limited_and_paginated(page, working_directory):
    (outcome,) = quantize_files(write_image(Path("a.png"), make_photo()), colors=256)
    report, record = Report([outcome.input] * 5000), outcome.as_dict()
    budget = report.compute_image_budget(outcome.input)
    data = quantize(make_photo(30, 20)).to_bytes("webp").ljust(budget // 2, b"\0")
    data_url = f"data:image/webp;base64,{base64.b64encode(data).decode()}"
    for index in range(5000):
        report.add_record(
            {**record, "input": f"{index}.png"}, {"before": data_url, "after": data_url}
        )
    (working_directory / "big.html").write_bytes(report.render_html())
    assert os.path.getsize("big.html") < 25e6
    page.goto((working_directory / "big.html").as_uri())
    page.click("#next")
    assert get_listed_names(page) == [f"{index}.png" for index in range(50, 100)]
    page.fill("#filter", "4999")
    assert get_listed_names(page) == ["4999.png"]


@pytest.mark.parametrize("size", [(2000, 1), (1, 2000), (2000, 2), (100_000, 1)])
def test_report_accepts_extreme_aspect_ratios(size):
    (outcome,) = quantize_files(write_image(Path("a.png"), make_noise(*size)), report="r.html")
    assert outcome.status == "ok"


def test_report_embeds_output_file_or_exact_crop():
    result = quantize(make_photo(600, 400))
    arguments = (
        result._pipeline_result.original,
        result._pipeline_result.remapped,
        result.to_bytes(),
        "png",
    )
    full_images = build_report_images(*arguments, 1_000_000)
    cropped_images = build_report_images(*arguments, 20_000)
    full_bytes, cropped_bytes = (
        base64.b64decode(images["after"].partition(",")[2])
        for images in (full_images, cropped_images)
    )
    assert full_bytes == result.to_bytes()
    expected_crop = result.to_pil().crop(cropped_images["crop"])
    assert np.array_equal(to_rgba(cropped_bytes), to_rgba(expected_crop))


def test_report_controls_filter_zoom_and_copy_color(page, working_directory):
    write_image(Path("in/Cafe\u0301 one.png"), make_photo(900, 9))
    write_image(Path("in/other.png"), make_photo())
    write_image(Path("out/other.png"), make_photo())
    quantize_files(
        working_directory / "in", working_directory / "out", colors=5, report="report.html"
    )
    assert working_directory.name not in Path("report.html").read_text("utf-8")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto((working_directory / "report.html").as_uri())
    assert page.inner_text("#flags") == "--colors 5"
    page.fill("#filter", " CAF\u00c9  one ")
    assert len(get_listed_names(page)) == 1
    assert not page.is_visible("#failures")
    page.get_by_role("button", name="2x").click()
    bounding_box = page.locator("#after").bounding_box()
    assert (bounding_box["width"], bounding_box["height"]) == (1800, 18)
    page.locator("#palette button").first.press("Enter")
    page.get_by_text("Copied").wait_for()
    assert (
        page.evaluate("navigator.clipboard.readText()")
        == Palette.load("out/Cafe\u0301 one.png").hex[0]
    )


@pytest.mark.parametrize("device_scale", [1, 1.25])
def test_zoom_uses_device_pixels_keeps_center_and_splits_window(browser, device_scale):
    pixels = np.zeros((300, 3000, 3), np.uint8)
    pixels[..., 0] = 255
    quantize_files(write_image(Path("a.png"), pixels), palette=["blue"], report="r.html")
    with browser.new_page(device_scale_factor=device_scale) as page:
        page.goto(Path("r.html").absolute().as_uri())
        for label, zoom in (("1:1", 1), ("2x", 2)):
            page.get_by_role("button", name=label).click()
            image_box, window_box = (page.locator(s).bounding_box() for s in ("#after", "#window"))
            assert image_box["width"] * device_scale == 3000 * zoom
            centers = [box["x"] + box["width"] / 2 for box in (image_box, window_box)]
            assert centers[0] == pytest.approx(centers[1], abs=2)
        for scroll_left in (0, 10_000):
            page.evaluate(f"document.querySelector('#window').scrollLeft = {scroll_left}")
            row = to_rgba(page.locator("#window").screenshot())[50]
            assert row[len(row) * 4 // 10].tolist() == [255, 0, 0, 255]
            assert row[len(row) * 6 // 10].tolist() == [0, 0, 255, 255]


def test_phone_shows_image_first_and_palette_is_one_tab_stop(page):
    long_name = "x" * 200 + ".png"
    for name in ("a.png", long_name):
        write_image(Path("in", name), make_noise(64, 64))
    quantize_files("in", colors=256, report="r.html")
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(Path("r.html").absolute().as_uri())
    page.get_by_role("button", name=long_name).press("Enter")
    assert 0 < page.locator("#window").bounding_box()["y"] < 500
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.keyboard.press("Tab")
    assert page.inner_text(":focus") == "Fit"
    page.locator("#palette button").first.press("End")
    assert page.inner_text(":focus") == page.locator("#palette button").last.inner_text()
    page.keyboard.press("Enter")
    page.wait_for_selector("#copied:not(:empty)")
    assert 0 < page.locator("#copied").bounding_box()["y"] < 620
    page.keyboard.press("Shift+Tab")
    assert page.inner_text(":focus") == "Back to the list"


def test_filter_ignores_case_and_accents_and_accepts_paths(page):
    for name in ("οδος", "İstanbul", "Café", "sub/Café"):
        write_image(Path(f"in/{name}.png"), make_photo(8, 8))
    Path("in/empty.png").touch()
    quantize_files("in", "out", report="r.html")
    page.goto(Path("r.html").absolute().as_uri())
    for query, expected in {
        "ΟΔΟΣ": ["οδος.png"],
        "istanbul": ["İstanbul.png"],
        "cafe": ["Café.png", "sub/Café.png"],
        '"C:\\site\\in\\οδος.png"': ["οδος.png"],
        "/site/in/sub/": ["sub/Café.png"],
        "empty": ["empty.png failed"],
    }.items():
        page.fill("#filter", query)
        assert get_listed_names(page) == expected


def test_large_input_gets_large_image_budget_among_small_ones():
    Path("small").write_bytes(bytes(300))
    Path("large").write_bytes(bytes(37_000))
    report = Report([Path("small")] * 2000 + [Path("large")])
    small, large = (report.compute_image_budget(Path(name)) for name in ("small", "large"))
    assert large > 300_000
    assert 2000 * small + large <= 12_000_000


def test_skip_existing_keeps_totals_and_images(page):
    for name in ("a", "sub/a"):
        write_image(Path(f"in/{name}.png"), make_photo(40 + len(name), 30))
    views = []
    for _ in range(3):
        quantize_files("in", "out", skip_existing=True, report="r.html")
        page.goto(Path("r.html").absolute().as_uri())
        page.get_by_role("button", name="sub/a.png").click()
        totals = page.locator("#totals dd").all_inner_texts()[:4]
        views.append((totals, page.get_attribute("#after", "src"), page.inner_text("#palette")))
    assert views[0] == views[1] == views[2]
    os.remove("r.html")
    quantize_files("in", "out", skip_existing=True, report="r.html")
    page.reload()
    assert page.locator("#totals dd").all_inner_texts()[:4] == views[0][0]


def test_kept_file_is_described_as_kept(page):
    quantize(make_photo(), 4).save("a.png")
    quantize_files("a.png", in_place=True, report="r.html")
    page.goto(Path("r.html").absolute().as_uri())
    assert "original kept" in page.inner_text("#viewer-details")
