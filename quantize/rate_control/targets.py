"""A quality or a size, as one number that measures a candidate against it: the log margin.

The margin is 0 or more where the target is met. It is a logarithm, and so is nearly linear in the
log of a search variable. Each target has a fast estimate of it, and an exact measure for the few
candidates that may win.
"""

from __future__ import annotations

import math

from quantize.encoder import Candidate
from quantize.engine import tuning
from quantize.formats.writing.formats import PNG
from quantize.model.methods import RateModel
from quantize.model.raster import Raster
from quantize.rate_control.limits import LimitCheck
from quantize.rate_control.sampling import Sample
from quantize.rate_control.score_cache import ScoreCache

# Slightly over 100, which keeps the logarithm finite for an exact result.
_SCORE_CEILING = 100.01
# Fast compression favors filtered rows. Up to this size, the final compression is cheap.
_MAX_EXACTLY_RANKED_PIXELS = 100_000


class QualityTarget:
    direction = 1
    """The sign of the change in the margin as the image looks better."""
    refine_range = tuning.REFINE_QUALITY_RANGE

    def __init__(
        self, min_score: float, original: Raster, limits: LimitCheck | None = None
    ) -> None:
        self.limits = limits
        self.min_score = min_score
        self.scores = ScoreCache(original)
        score_tolerance = tuning.SCORE_TOLERANCE / (_SCORE_CEILING - min_score)
        self.tolerance = min(tuning.QUALITY_MARGIN_TOLERANCE, score_tolerance)
        """The surplus margin that is not worth another trial."""

    def estimate_margin(self, candidate: Candidate) -> float:
        if any(candidate.remapped.coded_frames):  # Scoring takes a tenth of the time of a scan.
            return self.measure_margin(candidate)
        return self._to_margin(candidate, self.scores.estimate_score(candidate))

    def measure_margin(self, candidate: Candidate) -> float:
        return self._to_margin(candidate, self.scores.compute_score(candidate))

    def is_met(self, candidate: Candidate) -> bool:
        """A limit that cannot be met is no reason to refuse."""
        # An estimate is never under the exact score, so it can reject a candidate.
        return (
            self.scores.estimate_score(candidate) >= self.min_score
            and self.scores.compute_score(candidate) >= self.min_score
        )

    def measure_closeness(self, candidate: Candidate) -> float:
        """Among the candidates that miss the target, the highest value is the closest."""
        return self.scores.estimate_score(candidate)

    def needs_search_without_limits(self, passing: list[Candidate]) -> bool:
        """Added entries do not lower a score, so one search is enough."""
        return self.limits is None

    def rank_candidate(self, candidate: Candidate) -> tuple[float, ...]:
        """Among the candidates that meet the target, the lowest rank is the best."""
        is_small = candidate.context.original.pixel_count <= _MAX_EXACTLY_RANKED_PIXELS
        excess = self.limits.measure_excess(candidate) if self.limits else 1
        return excess, len(candidate.file) if is_small else candidate.estimated_size

    def apply_to_sample(self, sample: Sample) -> QualityTarget:
        return QualityTarget(self.min_score, sample.raster)

    def _to_margin(self, candidate: Candidate, score: float) -> float:
        margin = math.log((_SCORE_CEILING - self.min_score) / (_SCORE_CEILING - score))
        if self.limits is None or margin < 0:
            return margin
        return min(margin, self.limits.measure_margin(candidate))


class SizeTarget:
    direction = -1
    refine_range = tuning.REFINE_SIZE_RANGE

    def __init__(
        self,
        max_size: float,
        original: Raster,
        limits: LimitCheck | None = None,
        sample: Sample | None = None,
    ) -> None:
        self._sample = sample
        self.limits = limits
        self.max_size = max_size
        self.scores = ScoreCache(original)
        self.tolerance = tuning.SIZE_MARGIN_TOLERANCE
        self._size_ratios: dict[RateModel | None, float] = {}
        """The final size over the estimated size, as last measured."""

    def estimate_margin(self, candidate: Candidate) -> float:
        rate_model = candidate.remapped.rate_model
        # The final level shrinks a PNG's unfiltered rows by up to a sixth, too much to assume.
        is_unfiltered = candidate.context.format == PNG and rate_model is not RateModel.PAETH
        is_exact = not candidate.context.format.has_compression_levels
        if is_exact or (is_unfiltered and rate_model not in self._size_ratios):
            return self.measure_margin(candidate)
        size_ratio = self._size_ratios.get(rate_model, tuning.TYPICAL_SIZE_RATIO)
        return self._to_margin(candidate, size_ratio * candidate.estimated_size)

    def measure_margin(self, candidate: Candidate) -> float:
        size = len(candidate.file)
        self._size_ratios[candidate.remapped.rate_model] = size / candidate.estimated_size
        return self._to_margin(candidate, size)

    def is_met(self, candidate: Candidate) -> bool:
        return self.measure_margin(candidate) >= 0

    def measure_closeness(self, candidate: Candidate) -> float:
        return self.measure_margin(candidate)

    def needs_search_without_limits(self, passing: list[Candidate]) -> bool:
        """A candidate that meets the limits with a high score cannot be outranked by much."""
        best_rank = min(map(self.rank_candidate, passing), default=(0,))
        return (
            self.limits is None
            or -best_rank[0] < tuning.MIN_LIMITED_SIZE_SCORE + tuning.LIMITS_BONUS
        )

    def rank_candidate(self, candidate: Candidate) -> tuple[float, ...]:
        score = self.scores.estimate_score(candidate)
        # The bonus must not select a score that is then refused.
        if self.limits and score >= tuning.MIN_SCORE and self.limits.measure_excess(candidate) == 1:
            score += tuning.LIMITS_BONUS
        return (-score,)

    def apply_to_sample(self, sample: Sample) -> SizeTarget:
        return SizeTarget(self.max_size, sample.raster, sample=sample)

    def _to_margin(self, candidate: Candidate, size: float) -> float:
        factor = self._sample.compute_size_factor(candidate) if self._sample else 1
        return math.log(self.max_size / (factor * size))


SearchTarget = QualityTarget | SizeTarget


def compute_rd_cost(candidate: Candidate, scores: ScoreCache) -> float:
    """Return log size plus weighted log error, which is about constant along one strategy."""
    log_error = math.log(_SCORE_CEILING - scores.estimate_score(candidate))
    return math.log(candidate.estimated_size) + tuning.SIZE_PER_ERROR_EXPONENT * log_error
