"""Running the trials of one strategy, and keeping the candidates that are closest to the target."""

from __future__ import annotations

from quantize.encoder import Candidate, Encoder
from quantize.engine import tuning
from quantize.model.params import EncodeParams, Strategy
from quantize.rate_control.targets import SearchTarget

# An exact result has a margin near 8, which would throw the next secant step far off.
MAX_MARGIN = 1


class TrialRunner:
    def __init__(self, encoder: Encoder, target: SearchTarget, strategy: Strategy) -> None:
        self.encoder = encoder
        self.target = target
        self.strategy = strategy
        original = encoder.context.original
        work = original.pixel_count + tuning.FRAME_OVERHEAD_PIXELS * (original.frame_count - 1)
        self._has_slow_trials = work > tuning.SLOW_TRIAL_PIXELS
        self.iteration_scale = encoder.context.settings.palette.effort.iteration_scale
        if self._has_slow_trials and strategy.build_params(strategy.start).dither is not None:
            self.iteration_scale *= tuning.SLOW_TRIAL_ITERATION_SCALES[original.frame_count > 1]
        self.trial_count = max(2, round(tuning.TRIAL_COUNT * self.iteration_scale))
        self.tolerance = target.tolerance / min(self.iteration_scale, 1) * strategy.tolerance_factor
        """The surplus margin that is not worth another trial."""
        self.results: list[tuple[float, Candidate]] = []
        """(margin, candidate) on both sides of the target, in ascending order of the margin."""

    def run_trial(
        self, params: EncodeParams, exact_below: float = 0, supersedes: bool = False
    ) -> float:
        """Encode with `params`, and return the margin.

        An estimate from 0 to `exact_below` is replaced by the exact margin. A candidate that
        `supersedes` and meets the target replaces earlier ones, even if they came closer.
        """
        candidate = self.encoder.encode_image(params)
        margin = self.target.estimate_margin(candidate)
        if 0 <= margin < exact_below:
            margin = self.target.measure_margin(candidate)
        self.results = [result for result in self.results if result[1] is not candidate]
        if supersedes and margin >= 0:
            self.results = [result for result in self.results if not 0 <= result[0] < margin]
        # Each candidate holds a byte for every pixel, so only those next to the target are kept.
        results = sorted([*self.results, (margin, candidate)], key=lambda result: result[0])
        failing_count = sum(result[0] < 0 for result in results)
        passing_count = 1 if self._has_slow_trials else 2
        self.results = results[max(failing_count - 1, 0) : failing_count + passing_count]
        self.encoder.context.job.on_trial()
        return min(margin, MAX_MARGIN)

    def get_closest_candidate(self) -> Candidate:
        return min(self.results, key=lambda result: abs(result[0]))[1]
