"""Measuring candidates against the limits on local artifacts that go with a target."""

from __future__ import annotations

import math
from typing import NamedTuple

from quantize.encoder import Candidate, Encoder
from quantize.model.params import Artifacts

# Keeps the logarithm finite for an exact result.
_MIN_RATIO = 1e-9


class LimitCheck(NamedTuple):
    encoder: Encoder
    limits: Artifacts

    def measure_excess(self, candidate: Candidate) -> float:
        """Return the product of the factors by which limits are exceeded; 1 if all are met."""
        pairs = zip(self.encoder.measure_artifacts(candidate), self.limits, strict=True)
        return math.prod(max(1, value / limit) for value, limit in pairs)

    def measure_margin(self, candidate: Candidate) -> float:
        """Return the log margin. It is 0 where a smaller fit would only need more added entries."""
        excess = self.measure_excess(candidate)
        if excess == 1:  # Of the three, only the edge error follows the palette size.
            edge_error = self.encoder.measure_artifacts(candidate).edge_error
            return -math.log(max(edge_error / self.limits.edge_error, _MIN_RATIO))
        # If the palette itself breaks a limit, it has come as close as its size allows.
        is_reachable = candidate.params.limits and self.encoder.can_meet_limits(candidate.params)
        return -math.log(excess) if is_reachable else math.inf
