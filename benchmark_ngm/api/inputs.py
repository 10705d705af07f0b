"""A caller's arrays in the back ends' form. They are never changed, and copied only to convert."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from benchmark_ngm.backends import Backend
from benchmark_ngm.backends.cpu import CpuBackend, checks
from benchmark_ngm.backends.cpu.compiling import Floats, csr_triple, frozen
from benchmark_ngm.data.arrays import MAX_CLASSES, MAX_FEATURES
from benchmark_ngm.errors import InputError, check_choice
from benchmark_ngm.threads import thread_count

_TASK_ENTRIES = 100_000  # Checking fewer does not repay handing them to a thread.
_WHOLE_FLOATS = 2**53  # Larger integers may be one float.


def as_matrix(X: Any) -> Any:
    """float64, and C-ordered or CSR with sorted, distinct indices."""
    X = X if sparse.issparse(X) else np.asarray(X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must be a matrix with rows and columns, not of shape {X.shape}.")
    if X.shape[1] > MAX_FEATURES:
        raise InputError(f"X has {X.shape[1]:,} columns, past the limit of {MAX_FEATURES:,}.")
    if X.dtype.kind == "c":
        raise InputError("X holds complex numbers.")
    X = _as_floats(X, "X") if isinstance(X, np.ndarray) else _as_csr(X)
    values = X.reshape(-1) if isinstance(X, np.ndarray) else X.data[: X.nnz]
    zeros = np.empty(_tasks(values.size))
    checks.finite(len(zeros), frozen(values), zeros)
    if sum(zeros.tolist()) != 0:
        raise InputError("X holds NaN or infinity.")
    return X


def _tasks(entries: int) -> int:
    return max(1, min(thread_count(), entries // _TASK_ENTRIES))


def _as_floats(given: Any, name: str) -> Floats:
    try:
        return np.ascontiguousarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None


def _as_csr(X: Any) -> Any:
    X = X.tocsr()
    parts = (X.indptr, X.indices, X.data)
    if X.dtype != np.float64 or not all(part.flags.c_contiguous for part in parts):
        X = X.astype(np.float64)
    faults = np.ones((_tasks(len(X.indices)), 2), np.int64)
    if len(X.indptr) == X.shape[0] + 1 and len(X.indices) == len(X.data):
        checks.structure(len(faults), csr_triple(X), X.shape[1], faults)
    broken, unsorted = map(any, faults.T.tolist())
    if broken:
        raise InputError("X is not a valid CSR matrix: an index or a row pointer is out of range.")
    if unsorted:
        X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape, copy=True)
        X.sum_duplicates()
    return X


def as_classes(y: NDArray[Any]) -> tuple[NDArray[Any], Floats]:
    """The sorted classes, and y as ±1 for two or as each class's place for more."""
    if y.ndim != 1:
        raise InputError(f"y must be a vector of labels, not of shape {y.shape}.")
    if y.dtype.kind in "biuf":  # Two classes need no sort.
        numbers, signs = frozen(np.ascontiguousarray(y, np.float64)), np.empty(len(y))
        low, high = checks.signs(numbers, signs)
        if low >= 0 and max(abs(numbers[low]), abs(numbers[high])) < _WHOLE_FLOATS:
            return y.take((low, high)), signs
        if not np.isfinite(numbers).all():
            raise InputError("y holds NaN or infinity.")
    try:
        classes, places = np.unique(y, return_inverse=True)
    except TypeError:
        raise InputError("y mixes labels that cannot be ordered, or has missing ones.") from None
    if len(classes) < 2:
        raise InputError(f"y needs two classes, but has only one class: {classes[0]}.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes, past the limit of {MAX_CLASSES:,}.")
    return classes, 2.0 * places - 1.0 if len(classes) == 2 else places.astype(np.float64)


def as_targets(y: NDArray[Any]) -> Floats:
    if y.dtype.kind == "c":
        raise InputError("y holds complex numbers.")
    targets = _as_floats(y, "y")
    if not np.isfinite(targets).all():
        raise InputError("y holds NaN or infinity.")
    return targets.reshape(-1) if targets.shape[1:] == (1,) else targets


def as_weights(given: Any, rows: int) -> Floats | None:
    if given is None:
        return None
    weights = _as_floats(np.full(rows, given) if np.isscalar(given) else given, "sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite, and not negative.")
    if not weights.any():
        raise InputError("sample_weight must hold at least one non-zero number.")
    return weights


def backend_on(device: str, X: Any, y: Floats) -> Backend:
    check_choice("device", device, ("cpu", "cuda"))
    if device == "cpu":
        return CpuBackend(X, y)
    from benchmark_ngm.backends.torch import TorchBackend

    return TorchBackend(X, y, device, "float64")
