"""h and its derivatives on some rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from benchmark_ngm.backends import Array, Blocks, Indices, LossTerms, Scalar
from benchmark_ngm.problem.curvature import Curvature
from benchmark_ngm.problem.linear import LinearInputs
from benchmark_ngm.problem.model import Jacobian
from benchmark_ngm.problem.sample import Sample, checked_indices, require_room
from benchmark_ngm.support.errors import InputError


@dataclass
class Point:
    """θ, with the estimates of h and ∇h from one batch.

    It has `theta`, `value`, `grad`, `grad_norm` and `residuals`. The penalty is included.
    With an ℓ1 term, `grad` leaves that term out, and `grad_norm` is the norm of `subgradient`.
    """

    theta: Array
    batch: "Batch"
    value: float
    grad: Array
    grad_norm: float
    outputs: Array
    jacobian: Jacobian
    known_terms: LossTerms | None = None
    #: F on the batch, if `evaluate` was asked for it.
    gram: Array = None
    #: The one of minimum norm, which is `grad` where h is smooth.
    subgradient: Array = None

    @property
    def terms(self) -> LossTerms:
        """A fused pass keeps only the outputs. The loss's terms follow from those alone."""
        if self.known_terms is None:
            self.known_terms = self.batch.labels.measure(self.outputs)
        return self.known_terms

    @property
    def residuals(self) -> Array:
        return self.terms.residuals

    def curvature(
        self,
        fisher: str = "exact",
        rng: Generator | None = None,
        positions: Indices | None = None,
        labels: int = 1,
    ) -> Curvature:
        """F at θ, from the whole batch or from the rows at these positions in it.

        A sampled Fisher draws this many `labels` for each row.
        """
        batch = self.batch.subset(positions)
        z = self.outputs
        jacobian = self.jacobian
        terms = self.known_terms
        if positions is not None:
            z = z[batch.problem.algebra.send(positions)]
            jacobian = batch.jacobian(self.theta)
            terms = None
        if fisher == "exact":
            blocks = (terms or batch.labels.measure(z)).blocks
        else:
            assert rng is not None
            blocks = batch.labels.fisher_blocks(fisher, z, rng, labels)
        return Curvature(batch, jacobian, blocks)


class Batch(Sample):
    """h on b rows of the data. Its calls are public, so they check their arguments.

    Each call adds b/N to `passes`. `evaluate`, `residuals` and `update` add it to `epochs` too.
    `gram` and `row_gram` refuse an order above 32,768.
    """

    def evaluate(self, theta: Array, *, gram: bool = False) -> Point:
        """h and g = Jᵀr/b + ν∇R, where r holds the loss's derivatives in the outputs.

        With `gram`, the same pass also gives F as a matrix, which is the point's `gram`.
        """
        theta = self.parameters(theta)
        if gram:
            require_room(len(theta))
        inputs = self._read(2, gradient=True)
        problem = self.problem
        ridge = problem.regulariser.ridge
        jacobian: Jacobian
        if isinstance(inputs, LinearInputs):
            loss, grad, z, fisher, terms = inputs.gradient(problem.labels, theta, ridge, gram)
            jacobian = inputs
        else:
            z, jacobian = inputs.linearise(theta)
            terms = self.labels.measure(z)
            loss = terms.total
            grad = jacobian.transposed(terms.residuals, 1 / self.size, ridge, theta)
            fisher = None
        point = self._point(theta, loss, grad, z, jacobian, terms)
        if gram:
            point.gram = jacobian.gram(point.terms.blocks) if fisher is None else fisher
            problem.charge_work(problem.model.arithmetic.gram(self.size))
        return point

    def evaluate_from(self, theta: Array, z: Array) -> Point:
        """`evaluate` for a linear model whose outputs are known, which halves the arithmetic."""
        inputs = self._linear(gradient=True)
        terms = self.labels.measure(z)
        ridge = self.problem.regulariser.ridge
        grad = inputs.transposed(terms.residuals, 1 / self.size, ridge, theta)
        return self._point(theta, terms.total, grad, z, inputs, terms)

    def _point(
        self,
        theta: Array,
        loss: Scalar,
        grad: Array,
        z: Array,
        jacobian: Jacobian,
        terms: LossTerms | None,
    ) -> Point:
        algebra = self.problem.algebra
        regulariser = self.problem.regulariser
        grad = regulariser.complete(grad, theta)
        least = regulariser.min_norm_subgradient(grad, theta)
        value, squared = algebra.fetch(self._value(loss, theta), algebra.dot(least, least))
        return Point(theta, self, value, grad, math.sqrt(squared), z, jacobian, terms, None, least)

    def _value(self, loss: Scalar, theta: Array) -> Scalar:
        return loss / self.size + self.problem.regulariser.value(theta)

    def values(self, *thetas: Array) -> list[float]:
        """h at one or two points, from one pass."""
        if not 1 <= len(thetas) <= 2:
            raise InputError(f"values takes one or two points, not {len(thetas)}.")
        points = [self.parameters(theta) for theta in thetas]
        inputs = self._read(len(thetas))
        if isinstance(inputs, LinearInputs):
            losses = inputs.losses(self.problem.labels, *points)
        else:
            losses = [self.labels.measure(inputs.outputs(theta)).total for theta in points]
        return self.problem.algebra.fetch(*map(self._value, losses, points))

    def residuals(self, theta: Array) -> Array:
        """r alone: the gradient in row space, at no cost in n."""
        theta = self.parameters(theta)
        return self.labels.measure(self._read(gradient=True).outputs(theta)).residuals

    # What follows is for linear models. X ends in a column of ones if there is an intercept.

    def product(self, weights: Array, v: Array, shift: float = 0.0) -> Array:
        """Xᵀ diag(weights) X v + shift·v."""
        blocks = Blocks(self._per_output(weights))
        v = self.parameters(v, "v")
        return self._linear(2).product(blocks, v, float(shift))

    def add_rows(self, coefficients: Array, out: Array) -> None:
        """out += Xᵀ coefficients."""
        coefficients = self._per_output(coefficients, "coefficients")
        target = self.parameters(out, "out")
        self._linear().add_rows(coefficients, target)
        if target is not out:
            out[:] = target

    def update(
        self, v: Array, rule: Callable[..., Sequence[Array]], *outs: Array, norms: bool = False
    ) -> None:
        """outs[k] += Xᵀ rule(X v)[k], for one or two vectors, in one pass as a gradient is.

        With `norms`, the rule's second argument is each row's squared length.
        """
        if not 1 <= len(outs) <= 2:
            raise InputError(f"update takes one or two vectors to add to, not {len(outs)}.")
        v = self.parameters(v, "v")
        targets = [self.parameters(out, "out") for out in outs]
        if any(target is not out for target, out in zip(targets, outs, strict=True)):
            raise InputError("update adds in place, to vectors like those of problem.zeros().")
        inputs = self._linear(1 + len(outs), gradient=True)
        z = inputs.apply(v)
        given = rule(z, inputs.rows.squared_norms()) if norms else rule(z)
        if not isinstance(given, list | tuple) or len(given) != len(outs):
            raise InputError(f"the rule must return a list of {len(outs)}: one array a vector.")
        checked = [self._per_output(each, "the rule's coefficients") for each in given]
        for coefficients, target in zip(checked, targets, strict=True):
            inputs.add_rows(coefficients, target)

    def residuals_at(self, z: Array) -> Array:
        """r for these outputs. It reads no rows."""
        return self.labels.residuals(self._per_output(z, "z"))

    def diagonal(self, weights: Array) -> Array:
        """The diagonal of Xᵀ diag(weights) X."""
        blocks = Blocks(self._per_output(weights))
        return self._linear().diagonal(blocks)

    def gram(self, weights: Array, columns: Indices | None = None) -> Array:
        """Xᵀ diag(weights) X, or for one output its block for these ascending columns."""
        weights = self._per_output(weights)
        require_room(self.problem.n_parameters if columns is None else np.size(columns))
        if columns is None:
            inputs = self._linear(0)
            self.problem.charge_work(self.problem.model.arithmetic.gram(self.size))
            return inputs.gram(Blocks(weights))
        columns = checked_indices(columns, self.problem.n_parameters, "columns")
        if weights.ndim > 1 or (np.diff(columns) <= 0).any():
            raise InputError("columns must ascend, and the model must have one output.")
        return self.block(weights, columns)
