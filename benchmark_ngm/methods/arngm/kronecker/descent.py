"""ARNGM tuned with the Kronecker Fisher: one step on one batch, whoever draws the batches.

The step is d = −α(F + ν∇²R + λI)⁻¹g + μ·(the last step). The ratio test compares the decrease of h
on the batch with −g·d/2, which is that of the parabola whose minimum is at d. So ρ = 1 where d has
the best length, and α follows ρ. A short α shows that the Kronecker model promises far more than
h gives, so λ rises; a long one lets λ fall. The result is a running mean of the iterates, which
removes the batches' noise as a decaying learning rate would, with no need to know the last step.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor

from benchmark_ngm.methods.arngm.model import ETA_1
from benchmark_ngm.problem.kronecker import Estimate, Structure, derivatives, factored_inverse
from benchmark_ngm.problem.kronecker.layers import recording
from benchmark_ngm.problem.kronecker.probes import probe
from benchmark_ngm.problem.labels import Labels
from benchmark_ngm.problem.penalties import Regulariser

FIRST_DAMPING = 0.01
_LEAST_DAMPING, _MOST_DAMPING = 1e-12, 1e12  # They only keep λ finite and positive.
_MOMENTUM = 0.5
_USUAL_LENGTH, _LEAST_LENGTH = 0.03, 1e-12  # λ moves until α is about the first.
_DAMPING_CHANGE = 1.07  # The most for each step, since α is erratic in the first few.
_TRIES = 6  # On one batch. Each is shorter than the last.
_FACTORS_EVERY, _INVERSE_EVERY = 16, 32  # Steps. Both are renewed more often at first.
_NEW_FACTORS, _FACTOR_ROWS = 0.3, 150  # Their weight in the running mean, which fewer rows lower.
_AVERAGED = 0.08  # The mean of the iterates spans about this share of all steps.
_VISIBLE = 4  # Units of round-off in h that a decrease must exceed for ρ to mean anything.


class Pass(NamedTuple):
    """The module, run on a part of the batch."""

    outputs: Tensor
    parameters: Sequence[Tensor]
    labels: Labels
    #: Of the batch's rows.
    share: float = 1.0


#: The passes over one batch at θ. Every call must see the same rows and the same noise.
Sample = Callable[[Tensor], Iterator[Pass]]


@dataclass
class State:
    theta: Tensor
    mean: Tensor
    last_step: Tensor
    damping: float = FIRST_DAMPING  # λ
    length: float = _USUAL_LENGTH  # α
    steps: int = 0
    factors: Estimate | None = None
    inverse: Estimate | None = None

    @classmethod
    def at(cls, theta: Tensor, damping: float = FIRST_DAMPING) -> "State":
        return cls(theta, theta, torch.zeros_like(theta), damping)


class Evaluation(NamedTuple):
    """On the batch, at θ."""

    value: float
    gradient: Tensor
    #: The least decrease of h that is not lost in its round-off.
    visible: float
    #: When they are due: new factors, and the rows that they come from.
    factors: Estimate | None
    factor_rows: int


class Outcome(NamedTuple):
    #: h on the batch, before the step.
    value: float
    #: The decrease that the step promised was too small to be seen in h.
    is_round_off: bool


@dataclass
class Descent:
    """It changes no tensor of the state in place, so a shallow copy of the state is a snapshot."""

    structure: Structure
    regulariser: Regulariser
    rng: Generator
    fisher: str = "exact"
    eta_1: float = ETA_1
    adapts_damping: bool = True

    def step(self, state: State, sample: Sample) -> Outcome:
        """Raises FloatingPointError, before any change, if h or a derivative is not finite."""
        at = self._evaluate(state, sample)
        if factors := at.factors:
            weight = _NEW_FACTORS * min(at.factor_rows / _FACTOR_ROWS, 1)
            weight = max(weight, 2 / (2 + state.steps))
            state.factors = state.factors.blended(factors, weight) if state.factors else factors
        if state.inverse is None or _is_due(state.steps, _INVERSE_EVERY):
            self._renew_inverse(state)
        with torch.no_grad():
            is_round_off = self._search(state, sample, at)
        state.mean = state.mean.lerp(state.theta, 1 / (1 + _AVERAGED * state.steps))
        state.steps += 1
        return Outcome(at.value, is_round_off)

    def _evaluate(self, state: State, sample: Sample) -> Evaluation:
        """The factors come from the batch's first part alone."""
        theta, factors, rows = state.theta, None, 0
        is_due = _is_due(state.steps, _FACTORS_EVERY)
        value, g = self.regulariser.value(theta).double(), self.regulariser.gradient(theta)
        with torch.enable_grad():
            passes = sample(theta)
            with recording(self.structure.layers if is_due else []) as calls:
                part: Pass | None = next(passes)
            while part is not None:
                z, weight = part.outputs.detach(), part.share / len(part.outputs)
                if is_due and factors is None:
                    u, rows = probe(part.labels, z, self.fisher, self.rng), len(z)
                    factors = self.structure.estimate(
                        calls, part.outputs, part.parameters, [u], state.last_step
                    )
                value += weight * part.labels.total(z)
                slopes = derivatives(part.outputs, part.parameters, part.labels.residuals(z))
                for total, slope in zip(g.split(self.structure.sizes), slopes, strict=True):
                    total.view(slope.shape).add_(slope, alpha=weight)
                # Softmax takes the logarithm of a sum near 1, however small the loss is.
                floor = float(part.labels.kind == "softmax")
                part = next(passes, None)
        if not math.isfinite(value + g.sum() + (factors.trace() if factors else 0)):
            raise FloatingPointError("the loss, its gradient or its curvature is not finite")
        visible = _VISIBLE * torch.finfo(g.dtype).eps * (abs(float(value)) + floor)
        return Evaluation(float(value), g, visible, factors, rows)

    def _renew_inverse(self, state: State) -> None:
        assert state.factors is not None
        if self.adapts_damping:
            most = _DAMPING_CHANGE ** min(state.steps / 2, _INVERSE_EVERY)
            change = _within(_USUAL_LENGTH / state.length, 1 / most, most)
            state.damping = _within(state.damping * change, _LEAST_DAMPING, _MOST_DAMPING)
        penalty = float(torch.as_tensor(self.regulariser.hessian(state.theta)).mean())
        state.inverse = factored_inverse(state.factors, state.damping + penalty)

    def _search(self, state: State, sample: Sample, at: Evaluation) -> bool:
        """Take the step if ρ ≥ η₁, or else try a shorter one. Returns whether ρ was round-off."""
        assert state.inverse is not None
        value, g = at.value, at.gradient
        d = self.structure.apply(state.inverse, g).mul_(-state.length)
        descent, carried = -float(g @ d), -_MOMENTUM * float(g @ state.last_step)
        if carried > -descent / 2:  # Otherwise the last step leads too far uphill.
            d, descent = d.add_(state.last_step, alpha=_MOMENTUM), descent + carried
        if descent / 2 <= at.visible:
            is_longest, state.length = state.length == 1, min(2 * state.length, 1.0)
            return is_longest
        for _ in range(_TRIES):
            theta = state.theta + d
            rho = (value - self._value(theta, sample)) / (descent / 2)
            # The parabola through both values has its minimum at this multiple of d.
            best = _within(1 / max(2 - rho, 0.25), 0.1, 4.0) if math.isfinite(rho) else 0.1
            if self.eta_1 <= rho < math.inf:
                state.theta, state.last_step = theta, d
                state.length = _within(state.length * best**0.5, _LEAST_LENGTH, 1.0)
                return False
            best = min(best, 0.5)
            d, descent = d.mul_(best), descent * best
            state.length = max(state.length * best, _LEAST_LENGTH)
            if descent / 2 <= at.visible:
                break
        state.last_step = torch.zeros_like(d)
        return False

    def _value(self, theta: Tensor, sample: Sample) -> float:
        losses = (p.labels.total(p.outputs) * (p.share / len(p.outputs)) for p in sample(theta))
        return float(sum(losses) + self.regulariser.value(theta))


def _is_due(step: int, period: int) -> bool:
    """At steps 0, 1, 2, 4, 8, ... and then once a period."""
    return step % period == 0 or step & (step - 1) == 0


def _within(number: float, least: float, most: float) -> float:
    return min(max(number, least), most)
