"""The manual's examples run, its links resolve, and it covers every flag and JSON key."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from images import ROOT, SAMPLES, open_image, parse_png_chunks

from quantize import Palette, quantize_files
from quantize.cli.flags import OPTION_GROUPS

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_examples(text):
    """Run the sh blocks, then the python blocks, of `text` and return how many ran.

    All share the working directory. Blocks that use .venv are omitted: .ci/run covers them.
    """
    if os.name == "nt" and find_code_blocks(text, "sh"):
        pytest.skip("the examples require a POSIX shell")
    if not Path("samples").exists():
        shutil.copytree(SAMPLES, "samples", ignore=shutil.ignore_patterns("*-quantized*"))
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    commands = [
        ["bash", "-ec", block] for block in find_code_blocks(text, "sh") if ".venv" not in block
    ]
    for index, block in enumerate(find_code_blocks(text, "python")):
        Path(f"example{index}.py").write_text(block)
        commands.append([sys.executable, f"example{index}.py"])
    for argv in commands:
        process = subprocess.run(argv, env={**os.environ, "PATH": search_path}, capture_output=True)
        assert process.returncode == 0, process.stderr.decode()
    return len(commands)


def run_recipe(title):
    sections = (ROOT / "docs" / "recipes.md").read_text("utf-8").split("\n## ")
    section = next(section for section in sections if title in section.split("\n")[0])
    assert run_examples(section) > 0


@pytest.mark.parametrize(
    "name", ["README.md", "docs/command.md", "docs/palettes.md", "docs/api.md"]
)
def test_examples_run_successfully(name):
    assert run_examples((ROOT / name).read_text()) >= 2


def test_kmeans_example_writes_16_colors():
    assert run_examples((ROOT / "docs" / "how-it-works.md").read_text("utf-8")) == 1
    assert len(open_image("simple.png").getcolors()) == 16


def test_site_recipe_shrinks_every_file():
    run_recipe("site")
    paths = list(Path("site").iterdir())
    assert paths
    for path in paths:
        assert path.stat().st_size < (SAMPLES / path.name).stat().st_size, path.name


def test_designer_recipe_uses_brand_colors():
    run_recipe("designer")
    assert set(Palette.load("poster.png").hex) == {"#1d3557", "#e4572e", "#f3b61f", "#2a9d8f"}
    assert "#e4572e" in Path("brand.css").read_text()


def test_sprite_recipe_writes_shared_palette():
    run_recipe("sprite")
    sprite_chunks = [parse_png_chunks(path.read_bytes()) for path in Path("sheet").iterdir()]
    tables = [(chunks[b"PLTE"], chunks[b"tRNS"]) for chunks in sprite_chunks]
    assert tables == [(sprite_chunks[0][b"PLTE"], b"\0")] * 4


def test_e_paper_recipe_writes_4_bit_bmps_and_c_header():
    run_recipe("e-paper")
    for name in ("panel.bmp", "inks.bmp"):
        assert Palette.load(name) == Palette.load("epaper7")
        assert (open_image(name).size, Path(name).read_bytes()[28]) == ((800, 480), 4)
    assert "#define IMAGE_PANEL_WIDTH 800" in Path("panel.h").read_text()


@pytest.mark.parametrize(
    ("title", "name", "expected_size"),
    [
        ("console", "snes.png", (256, 224)),
        ("stitch", "pattern.png", (600, 600)),
        ("Pixel art", "small.png", (48, 48)),
        ("subject", "face.png", (512, 512)),
    ],
)
def test_layout_recipes_write_their_output(title, name, expected_size):
    run_recipe(title)
    assert open_image(name).size == expected_size


def test_cluster_recipe_writes_indexed_output():
    run_recipe("cluster")
    assert open_image("converted/sprites/ruby.png").mode == "P"


def test_json_palette_example_round_trips():
    (example,) = find_code_blocks((ROOT / "docs" / "palettes.md").read_text("utf-8"), "json")
    Path("in.json").write_text(example)
    Palette.load("in.json").save("out.json")
    assert json.loads(Path("out.json").read_text()) == json.loads(example)


def test_every_flag_and_json_key_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    flags = [option.opts[-1] for group in OPTION_GROUPS.values() for option in group]
    keys = [f"`{key}`" for key in quantize_files("missing.png")[0].as_dict()]
    assert flags
    assert keys
    assert [word for word in flags + keys if word not in manual] == []


def find_relative_links(page):
    """Return (path, anchor) for each Markdown link in `page` that has no URL scheme."""
    return re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8"))


def test_link_pattern_finds_paths_and_anchors():
    """A page may have no links, so the per-page test cannot detect a pattern that never matches."""
    links = [link for page in PAGES for link in find_relative_links(page)]
    assert any(path for path, _ in links)
    assert any(anchor for _, anchor in links)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    for path, anchor in find_relative_links(page):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [heading.replace(" ", "-") for heading in headings]


def test_ci_runs_readme_test_command():
    (command,) = (
        b for b in find_code_blocks((ROOT / "README.md").read_text("utf-8"), "sh") if "pytest" in b
    )
    assert command in (ROOT / ".ci" / "run").read_text()
