"""Whether y holds real targets or classes, and y in the form that the loss takes."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmark_ngm.api import inputs
from benchmark_ngm.data.arrays import MAX_CLASSES, codes, listed
from benchmark_ngm.errors import InputError, check_choice
from benchmark_ngm.problem import Form
from benchmark_ngm.problem.losses import TARGETS, declared_targets
from benchmark_ngm.problem.user_loss import check_shapes

_ADVICE = "To regress on y, give targets='real'."


class Labelled(NamedTuple):
    form: Form
    classes: NDArray[Any] | None
    y: NDArray[np.float64]


def labelled(form: Form, y: Any, rows: int, targets: str | None, classes: Any) -> Labelled:
    y = np.asarray(y)
    if y.ndim not in (1, 2) or len(y) != rows or not y.size:
        raise InputError(f"X has {rows} rows, but y has shape {y.shape}.")
    is_told = targets is not None or classes is not None
    kind = _stated_kind(form, targets, classes)
    if kind == "real" or (kind is None and _look_real(y)):
        y = inputs.as_targets(y)
        form = replace(form, outputs=y.size // rows)
        check_shapes(form.loss, form.outputs, y)
        return Labelled(form, None, y)

    y = y.ravel() if y.size == rows else y
    in_doubt = kind is None and isinstance(y[0], Real) and not isinstance(y[0], bool)
    try:
        classes, y = inputs.as_classes(y) if classes is None else _among(classes, y)
        if not is_told and len(classes) > 2 and classes.dtype.kind == "f" and (classes % 1).any():
            raise InputError("y holds real numbers, not classes. For those, use loss='squared'.")
        form = form.for_classes(len(classes), _listing(classes))
    except InputError as error:
        raise InputError(f"{error} {_ADVICE}" if in_doubt else str(error)) from None
    check_shapes(form.loss, form.outputs)
    # With one output and labels ±1, the two readings are one problem.
    if in_doubt and not (form.outputs == 1 and classes.tolist() == [-1, 1]):
        warnings.warn(
            f"y is taken for {len(classes)} classes ({_listing(classes)}), not for numbers. "
            f"{_ADVICE} To classify with no warning, give targets='classes'.",
            stacklevel=3,
        )
    return Labelled(form, classes, y)


def _stated_kind(form: Form, targets: str | None, classes: Any) -> str | None:
    if targets is not None:
        check_choice("targets", targets, TARGETS)
    if classes is not None and targets == "real":
        raise InputError("classes cannot be given with targets='real'.")
    asked, declared = targets if classes is None else "classes", declared_targets(form.loss)
    if asked and declared and asked != declared:
        raise InputError(f"loss={form.loss_name} takes targets={declared!r}, not {asked!r}.")
    return asked or declared


def _look_real(y: NDArray[Any]) -> bool:
    """A matrix does. So do floats, unless they take two values or count up from 0 or 1."""
    if y.ndim == 2 or y.dtype.kind != "f":
        return y.ndim == 2
    values = np.unique(y)
    counts = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return len(values) == 1 or not (len(values) == 2 or counts)


def _among(given: Any, y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """As `inputs.as_classes`, for classes that y need not all hold."""
    if y.ndim != 1:
        raise InputError(f"y must be a vector of labels, not of shape {y.shape}.")
    try:
        classes = np.unique(given := np.asarray(list(given)))
    except (TypeError, ValueError):
        raise InputError("classes must be a list of labels that can be ordered.") from None
    if given.shape != classes.shape or (classes != classes).any():
        raise InputError("classes must be a list of distinct labels, none of them NaN.")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"classes must hold 2 to {MAX_CLASSES:,} labels, not {len(classes):,}.")
    if not (known := np.isin(y, classes)).all():
        raise InputError(f"y holds {y[~known][0]}, which is not in classes: {_listing(classes)}.")
    return classes, codes(y, classes)


def _listing(classes: NDArray[Any]) -> str:
    return listed(tuple(map(str, classes[:11].tolist())))
