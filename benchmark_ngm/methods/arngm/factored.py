"""The stepper for narrow data, where F is cheap to form from a sample and to factor.

A few steps on growing samples bring θ near the optimum. From then on the batch is all the data,
and the one pass that tests a step also gives the next gradient, and after a long step the next F.
After a short one F is kept, and corrected by the curvature that the step met. If that is slow, or
the model was poor, F is formed again from more rows.
"""

import math

from numpy.random import Generator

from benchmark_ngm.backends import Array
from benchmark_ngm.methods.arngm.model import Options
from benchmark_ngm.methods.arngm.plan import USABLE_ROWS
from benchmark_ngm.methods.arngm.step_length import Flattening
from benchmark_ngm.methods.arngm.stepper import Position, Stepper, Trial
from benchmark_ngm.problem import Batch, Point, Problem
from benchmark_ngm.sampling import draw_stratified

_GROWTH = 4  # Of one sample over the last: the error of its optimum then halves.
_LEAST_SAMPLE, _LEAST_ROWS = 500, 4  # In all and for each column. A smaller one only misleads.
_WORTH_SAMPLING = 150_000  # Nanoseconds of work on a batch: less does not repay a step on a part.
_AMPLE_ROWS = 2000  # For each column: enough for F to be good to about 2%.
_FISHER_COST = 0.5  # Of a product: what the first F may cost.
_LONG = 0.1  # A step that changes F by more than this share is too long for secants to mend.
_FAST = 0.3  # A step is fast if it leaves less than this share of the gradient.
_POOR = 0.9  # A lower ρ shows that the step overshot, most often along columns that F missed.
_SAME_SHIFT = 0.1  # A kept F is off by this share anyway, so it is not factored again.
_MISLED = 1 + 1e-6  # Of h(θ₀), allowing for round-off in float32.


class Factored(Stepper[Point | None]):
    """A trial on all rows finds the point at its end."""

    sigma_0 = 0.03  # Enough damping to keep the first, small samples from being overfitted.

    def __init__(self, problem: Problem, options: Options, rng: Generator) -> None:
        super().__init__(problem, options, rng)
        rows, columns = problem.n_samples, problem.n_features
        costs = problem.model.costs(rows)
        affordable = int(_FISHER_COST * costs.product / costs.gram_row)
        self._fisher_rows = max(USABLE_ROWS * columns, affordable)
        self._use(None)
        # Very tall data needs a smaller last sample, whose F also serves the steps on all rows.
        self._tall = min(rows // (2 * _GROWTH), self._fisher_rows) >= _AMPLE_ROWS * columns
        self._sizes: list[int] = []  # Of the samples still to come, largest first.
        size = rows // (2 * _GROWTH if self._tall else _GROWTH)
        worthwhile = _WORTH_SAMPLING / _GROWTH / (costs.product / rows + costs.gram_row)
        # A given start may well be nearer the optimum than a sample's own is.
        while problem.starts_at_zero and size >= max(
            _LEAST_SAMPLE, _LEAST_ROWS * columns, worthwhile
        ):
            self._sizes.append(size)
            size //= _GROWTH

    def _use(self, fisher: Array) -> None:
        """None has F formed when it is next needed."""
        self._fisher = fisher
        self._shift = math.inf  # The ν + λ that F was last factored with.

    def _evaluate(self, batch: Batch, theta: Array, renews: bool) -> Point:
        whole = self.options.fisher == "exact" and 2 * self._fisher_rows > batch.size
        return batch.evaluate(theta, gram=renews and whole)

    def start(self) -> Position:
        position = self._next_batch(self.problem.start())
        self._initial_value, self._flattening = position.point.value, Flattening(position.point)
        return position

    def _next_batch(self, theta: Array) -> Position:
        renews, rows = bool(self._sizes) or not self._tall, self.problem.n_samples
        indices = draw_stratified(self.rng, rows, self._sizes.pop()) if self._sizes else None
        point = self._evaluate(self.problem.batch().subset(indices), theta, renews)
        if renews:
            self._use(point.gram)
        return Position(point, indices is None)

    def propose(self, point: Point, damping: float) -> Trial[Point | None]:
        step, after = self._flattening.step(point.theta, *self._solve(point, damping)), None
        if point.batch.size == self.problem.n_samples:
            after = self._evaluate(point.batch, step.theta, self._flattening.change > _LONG)
        return Trial(step, self._flattening.ratio(point, step, after), after)

    def _solve(self, point: Point, damping: float) -> tuple[Array, float, float]:
        problem, shift = self.problem, self.problem.nu + damping
        if self._fisher is None:
            self._fisher = self.curvature(point, self._fisher_rows).gram()
        if abs(shift - self._shift) > _SAME_SHIFT * shift or not problem.form.penalty.is_ridge:
            diagonal = (problem.regulariser.hessian(point.theta) + damping) / (1 + damping)
            self._inverse = problem.backend.factor(self._fisher, diagonal)
            self._shift = shift
        x, dot = self._inverse(point.grad) / (1 + damping), problem.backend.dot
        slope, squared_length = problem.backend.fetch(dot(point.grad, x), dot(x, x))
        return x, slope, squared_length

    def commit(self, point: Point, trial: Trial[Point | None]) -> Position:
        if (after := trial.findings) is None:
            return self._after_sample(trial.step.theta)
        is_long = self._flattening.change > _LONG
        is_slow = not (is_long or after.grad_norm < _FAST * point.grad_norm)
        if is_slow or trial.ratio < _POOR:
            self._enlarge_fisher()
        if is_slow or is_long:
            self._use(after.gram)
        return Position(after, True)

    def drop(self, point: Point, trial: Trial[Point | None]) -> Position:
        if trial.findings is None:
            return self._after_sample(point.theta)
        self._enlarge_fisher()
        self._use(None)
        return Position(point, False)

    def _enlarge_fisher(self) -> None:
        self._fisher_rows = min(_GROWTH * self._fisher_rows, self.problem.n_samples)

    def _after_sample(self, theta: Array) -> Position:
        position = self._next_batch(theta)
        if position.point.value <= _MISLED * self._initial_value:
            return position
        # The samples have misled, since θ is worse than the start: begin again on all rows.
        self._sizes, self._tall = [], False
        return self.start()
