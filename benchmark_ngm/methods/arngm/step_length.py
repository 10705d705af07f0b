"""How fast the loss flattens along a step, which tells how far to go and when F is stale."""

import math

from benchmark_ngm.backends import Array
from benchmark_ngm.methods.arngm.model import Step, is_round_off, ratio_by_gradient
from benchmark_ngm.problem import Point

_BOLDNESS = 2.0  # A third-order model alone would still fall short on an exponential tail.
_FIRST_RATE = 0.9  # From the sharpest bend, a step that promises half of h is 1.6 times too short.
_MOST_STRETCH = 1.9  # From 2 on, a step gains nothing on a quadratic.


class Flattening:
    """The curvature is taken to change in proportion to a step's length in F's metric, as that
    of a self-concordant function may, at the rate that explains the last step's ρ.
    """

    def __init__(self, start: Point) -> None:
        problem, value = start.batch.problem, start.value
        self._nu, self._size = problem.regulariser.ridge, 0.0
        self._rate = _FIRST_RATE / math.sqrt(value) if value > 0 else 0.0
        # Where the curvature can only fall, the first step may be stretched too.
        self._trusted = problem.form.loss._sharpest_at_zero and not start.theta.any()
        #: For the last step foreseen: the share by which F changes, and its best multiple.
        self.change, self._stretch = 0.0, 1.0

    def step(self, theta: Array, x: Array, slope: float, squared_length: float) -> Step:
        """Along −x, where `slope` is g·x. It predicts what the model does for −x itself."""
        # The penalty's part of the curvature stays as it is.
        own = (slope - self._nu * squared_length) / 2
        self._size = 2 * own**1.5 / slope if own > 0 else 0.0
        fall = self._rate * self._size
        self.change = abs(fall)
        self._stretch = min(1 + fall, _MOST_STRETCH) if self._trusted and fall > 0 else 1.0
        return Step(theta - self._stretch * x, slope / 2, squared_length)

    def ratio(self, point: Point, step: Step, after: Point | None) -> float:
        """ρ, which it learns from. `after` is the step's end, if that has been evaluated."""
        t, self._rate, self._trusted = self._stretch, 0.0, True
        if is_round_off(step.predicted, point):
            return ratio_by_gradient(point, after) if after else 0.0
        value = after.value if after else point.batch.values(step.theta)[0]
        ratio = (point.value - value) / step.predicted
        if math.isfinite(ratio) and self._size > 0:
            surplus = ratio - t * (2 - t)  # Over what a quadratic would have given.
            self._rate = _BOLDNESS * 1.5 * surplus / (t**3 * self._size)
        return ratio
