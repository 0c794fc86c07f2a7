import json
import shutil
import subprocess
import sys

import pytest


class CliRunner:
    """Runs `python -m quantize` in a subprocess."""

    def __call__(self, *arguments, status=0, **run_options):
        """Assert that the exit code is `status` and that stderr reports no internal error."""
        run_options.setdefault("encoding", None if "input" in run_options else "utf-8")
        argv = self.build_argv(*arguments)
        process = subprocess.run(argv, capture_output=True, timeout=120, **run_options)
        assert process.returncode == status, process.stderr
        assert "Traceback" not in str(process.stderr)
        assert "unexpected error" not in str(process.stderr)
        return process

    def build_argv(self, *arguments):
        return [sys.executable, "-m", "quantize", *map(str, arguments)]

    def run_json(self, *arguments, **run_options):
        """Run with --json and return one parsed record per line of stdout."""
        lines = self(*arguments, "--json", **run_options).stdout.splitlines()
        return [json.loads(line) for line in lines]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run every test in an empty temporary directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    return tmp_path


@pytest.fixture
def cli():
    return CliRunner()


@pytest.fixture(scope="session")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline_flags = ["--disable-background-networking", "--disable-component-update"]
        chromium = playwright.chromium.launch(executable_path=executable, args=offline_flags)
        yield chromium
        chromium.close()


@pytest.fixture
def blank_page(browser, working_directory):
    """A page from a file, since ImageDecoder requires a secure context."""
    (working_directory / "blank.html").write_text("")
    with browser.new_page() as page:
        page.goto((working_directory / "blank.html").as_uri())
        yield page
