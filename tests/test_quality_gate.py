"""Results stay within tolerance of baseline.json. After an intended change, rewrite it."""

import json

import pytest
from quality_gate import BASELINE, JOBS, measure_job

from quantize.engine import tuning

# Gains fail too, so that the baseline records them and a later regression is detected.
TOLERANCES = {"score": {"abs": 1.5}, "bytes": {"rel": 0.04}, "run_length": {"rel": 0.025}}


def find_deviations(job):
    expected, actual = json.loads(BASELINE.read_text())[job], measure_job(job)
    return {
        figure: (expected[figure], actual[figure])
        for figure, tolerance in TOLERANCES.items()
        if actual[figure] != pytest.approx(expected[figure], **tolerance)
    }


@pytest.mark.parametrize("job", JOBS)
def test_figures_match_baseline(job):
    assert not find_deviations(job), "if this is intended, run: python tests/quality_gate.py"


def test_gate_detects_disabled_palette_widening(monkeypatch):
    monkeypatch.setattr(tuning, "WIDENING_STEP", 0)
    assert "score" in find_deviations("photos, 8 dithered")


def test_gate_detects_streaks(monkeypatch):
    monkeypatch.setattr(tuning, "VERTICAL_BITS", 0)
    assert "run_length" in find_deviations("photos, quality with a method")
