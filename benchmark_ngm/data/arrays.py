"""The canonical form of a dataset, and its checksum."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from benchmark_ngm.errors import InputError

MAX_FEATURES = 100_000_000


@dataclass(frozen=True)
class Split:
    """X is float64, C-ordered or CSR with sorted, distinct indices. y holds ±1."""

    X: Any
    y: NDArray[np.float64]
    checksum: str


@dataclass(frozen=True)
class Data:
    train: Split
    test: Split | None = None


def arrays_of(X: Any, y: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    if sparse.issparse(X):
        return {"values": X.data, "indices": X.indices, "indptr": X.indptr, "y": y}
    return {"values": X, "y": y}


def canonical(X: Any, y: Any, X_test: Any = None, y_test: Any = None) -> Data:
    """Accept any array or sparse layout and any two labels. The caller's arrays stay unchanged."""
    if (X_test is None) != (y_test is None):
        raise InputError("X_test and y_test come together, but only one was given.")
    classes = two_classes(y)
    train = _split(X, y, classes, "X")
    if X_test is None:
        return Data(train)
    test = _split(X_test, y_test, classes, "X_test")
    if test.X.shape[1] != train.X.shape[1]:
        raise InputError(f"X has {train.X.shape[1]} columns, but X_test has {test.X.shape[1]}.")
    return Data(train, test)


def two_classes(y: Any) -> NDArray[Any]:
    classes = np.unique(np.asarray(y))
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise InputError("a label is not finite.")
    if len(classes) != 2:
        raise InputError(f"needs two classes, but found {len(classes)}: {_listed(classes)}.")
    return classes


def signs(y: Any, classes: NDArray[Any]) -> NDArray[np.float64]:
    """The larger class is +1."""
    labels = np.asarray(y).ravel()
    positive = labels == classes[1]
    strangers = np.unique(labels[~positive & (labels != classes[0])])
    if len(strangers):
        raise InputError(
            f"test labels {_listed(strangers)} are not among the training labels "
            f"{_listed(classes)}."
        )
    return np.where(positive, 1.0, -1.0)


def _listed(labels: NDArray[Any]) -> str:
    shown = [f"{label:g}" if labels.dtype.kind == "f" else str(label) for label in labels[:10]]
    return ", ".join(shown + ["..."] * (len(labels) > 10))


def _split(X: Any, y: Any, classes: NDArray[Any], name: str) -> Split:
    X, y = _matrix(X, name), signs(y, classes)
    if X.shape[0] != len(y):
        raise InputError(f"{name} has {X.shape[0]} rows, but there are {len(y)} labels.")
    digest = hashlib.sha256(repr(tuple(map(int, X.shape))).encode())
    for array in arrays_of(X, y).values():
        digest.update(np.ascontiguousarray(array).data)
    return Split(X, y, digest.hexdigest())


def _matrix(X: Any, name: str) -> Any:
    shape = np.shape(X)
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{name} must be a matrix with rows and columns, not of shape {shape}.")
    if shape[1] > MAX_FEATURES:
        raise InputError(f"{name} has {shape[1]:,} columns, past the limit of {MAX_FEATURES:,}.")
    if np.iscomplexobj(X):
        raise InputError(f"{name} holds complex numbers.")
    if sparse.issparse(X):
        X = sparse.csr_matrix(X, dtype=np.float64)
        X.check_format(full_check=True)  # The kernels check no bounds.
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        # Rebuilding gives the indices the narrowest type that holds them.
        parts = map(np.ascontiguousarray, (X.data, X.indices, X.indptr))
        X = sparse.csr_matrix(tuple(parts), shape=shape)
        values = X.data
    else:
        X = values = np.ascontiguousarray(X, dtype=np.float64)
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        raise InputError(f"{name} holds a value that is not finite.")
    return X
