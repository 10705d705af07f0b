import ctypes
import shutil
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from benchmark_ngm.plugin import LibrarySolver
from benchmark_ngm.threads import thread_count


class Solver(LibrarySolver):
    """LIBLINEAR (Fan et al., 2008): multi-core Newton-CG, or dual coordinate descent."""

    name = "LIBLINEAR"
    parameters = {"solver": ["primal", "dual"]}
    requirements = ["pip::liblinear-multicore"]
    sampling_strategy = "tolerance"
    needs = ("liblinear", "pip install '.[peers]'")
    choices = {**parameters}

    def unsuited(self, X: Any) -> str | None:
        from liblinear.liblinear import parameter

        if not hasattr(parameter, "nr_thread"):
            return "this is the single-core build. Replace it with liblinear-multicore."
        return None

    def prepare(self) -> None:
        from liblinear.liblinear import problem

        X, y = sparse.csr_matrix(self.X), self.y
        if self.solver == "dual":  # Its shuffle takes no seed, so the seed orders the rows.
            order = np.random.default_rng(self.seed).permutation(len(y))
            X, y = X[order], y[order]
        self.problem = problem(y, X)
        self.library = _fresh_library()

    def fit(self, budget: float) -> Any:
        from liblinear.liblinear import PRINT_STRING_FUN, parameter, toPyModel

        # The dual solver for this loss has no multi-core form.
        method = f"-s 0 -m {thread_count()}" if self.solver == "primal" else "-s 7"
        settings = parameter(f"{method} -c {1 / (self.nu * len(self.y))!r} -e {budget!r}")
        messages: list[bytes] = []
        listener = PRINT_STRING_FUN(messages.append)
        self.library.set_print_string_function(listener)
        model = toPyModel(self.library.train(self.problem, settings))
        said = b"".join(messages)
        if b"Switching" in said:  # At its iteration cap the dual solver hands over to the primal.
            self.stop_reason = "switched_to_primal"
        elif b"WARNING" in said:
            self.stop_reason = "finished"
        # Its weights favour the label that it lists first.
        return np.ctypeslib.as_array(model.w, (self.X.shape[1],)) * model.get_labels()[0]


def _fresh_library() -> ctypes.CDLL:
    """A newly loaded copy of LIBLINEAR, so that no run depends on the runs before it.

    The multi-core build keeps its random state in a static variable that no call resets.
    """
    from liblinear.liblinear import liblinear

    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = ctypes.CDLL(shutil.copy(liblinear._name, folder))
    library.train.argtypes = liblinear.train.argtypes
    library.train.restype = liblinear.train.restype
    return library
