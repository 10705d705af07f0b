"""Real data that ships with scikit-learn, for use offline. Both are UCI repository sets."""

from sklearn.datasets import load_breast_cancer, load_digits

from benchmark_ngm.data.arrays import Data, canonical
from benchmark_ngm.errors import check_choice

NAMES = ("breast_cancer", "digits")


def load_bundled(name: str) -> Data:
    check_choice("dataset", name, NAMES)
    if name == "digits":  # Pixels in [0, 1]; 0 to 4 against 5 to 9.
        X, digit = load_digits(return_X_y=True)
        return canonical(X / 16, digit >= 5)
    X, benign = load_breast_cancer(return_X_y=True)
    low, high = X.min(axis=0), X.max(axis=0)
    return canonical(2 * (X - low) / (high - low) - 1, benign)  # [−1, 1], as LIBSVM scales.
