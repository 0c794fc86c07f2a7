"""Imports follow the layer order, and Options, Keywords and the CLI flags are consistent."""

import ast
import inspect
import re
from typing import get_args, get_type_hints

import pytest
from images import ROOT

from quantize import compare, extract_palette, quantize, quantize_files
from quantize.api.keywords import Keywords
from quantize.cli.command import run_command
from quantize.color.spaces import MIXING_SPACES, SPACES
from quantize.errors import Message
from quantize.kmeans import INITS, kmeans
from quantize.model.effort import EFFORTS
from quantize.model.methods import DITHER_METHODS
from quantize.model.options import Options


def list_source_files():
    paths = sorted((ROOT / "quantize").rglob("*.py"))
    assert paths
    return paths


def test_imports_follow_documented_layer_order():
    manual = (ROOT / "docs" / "how-it-works.md").read_text()
    source_tree = manual.split("```text\n")[-1].split("```")[0]
    layers = re.findall(r"^  (\w+)(?:/|\.py)", source_tree, re.MULTILINE)
    import_count = 0
    for path in list_source_files():
        layer = path.relative_to(ROOT / "quantize").parts[0].removesuffix(".py")
        if layer.startswith("__"):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("quantize."):
                assert layers.index(node.module.split(".")[1]) >= layers.index(layer), path
                import_count += 1
    assert import_count > 0


def test_keyword_type_hints_match_options():
    hints = get_type_hints(Keywords)
    assert {"colors", *hints} == set(Options._fields)
    choices_by_option = {
        "init": INITS,
        "space": SPACES,
        "effort": EFFORTS,
        "dither_method": DITHER_METHODS,
        "dither_mix": MIXING_SPACES,
    }
    for name, choices in choices_by_option.items():
        literal = next(hint for hint in (*get_args(hints[name]), hints[name]) if get_args(hint))
        assert set(get_args(literal)) == set(choices)


@pytest.mark.parametrize("function", [quantize, extract_palette, compare, quantize_files, kmeans])
def test_public_type_hints_resolve_at_run_time(function):
    assert set(get_type_hints(function)) == {*inspect.signature(function).parameters, "return"}


def test_cli_flags_match_api_keywords():
    flags = {param.name for param in run_command.params}
    keywords = {*Options._fields, *inspect.signature(quantize_files).parameters}
    assert keywords - flags == {"executor", "progress", "on_outcome", "options"}
    assert flags - keywords == {
        "extract",
        "ignore",
        "sort",
        "vivid",
        "compare",
        "json",
        "quiet",
        "version",
    }


def test_private_pillow_apis_are_used_only_in_pillow_internals():
    private_api = r"\.tile\b|\._?fp\b|\"_?fp\"|\"tile\"|\w+ImageFile\(file|\"zip\"|tobytes\(\"gif"
    tile_option = r'(options|_DEFAULTS)\.tile\b|"tile"(:| in validated)'  # Not Pillow's attribute.
    matching_files = []
    for path in list_source_files():
        text = path.read_text().replace("np.tile", "").replace("HeifImageFile", "")
        text = re.sub(tile_option, "", text)
        if re.search(private_api, text):
            matching_files.append(path.name)
    assert matching_files == ["pillow_internals.py"]


def test_messages_reference_only_existing_options():
    flags = {name for param in run_command.params for name in param.opts + param.secondary_opts}
    functions = (quantize_files, extract_palette, compare)
    api_names = {*Options._fields, "dither=False", "extract_palette"}
    api_names |= {name for function in functions for name in inspect.signature(function).parameters}
    reference_count = 0
    for path in list_source_files():
        for template in re.findall(r'Message\(\s*"(.*)"', path.read_text()):
            for name in re.findall(r"`\w+`", template):
                assert Message(name).flag_text in flags, template
                is_cli_only = "cli" in path.parts or path.name == "palettes.py"
                assert is_cli_only or Message(name).strip("`") in api_names, template
                reference_count += 1
    assert reference_count > 0


def test_docstrings_describe_every_parameter():
    for function in (quantize, extract_palette, quantize_files, compare, kmeans):
        names = {*inspect.signature(function).parameters} - {"options"}
        if function is quantize:
            names |= {*Options._fields}
        assert names, function
        for name in names:
            assert f" {name}: " in function.__doc__, (function, name)
