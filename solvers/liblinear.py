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

        self.problem = problem(self.y, sparse.csr_matrix(self.X))

    def fit(self, budget: float) -> Any:
        from liblinear.liblinear import PRINT_STRING_FUN, liblinear, parameter
        from liblinear.liblinearutil import train

        # The dual solver for this loss has no multi-core form.
        method = f"-s 0 -m {thread_count()}" if self.solver == "primal" else "-s 7"
        settings = parameter(f"{method} -c {1 / (self.nu * len(self.y))!r} -e {budget!r}")
        messages: list[bytes] = []
        settings.print_func = PRINT_STRING_FUN(messages.append)
        liblinear.srand(self.seed % 2**31)  # The dual solver shuffles with the C library's rand.
        model = train(self.problem, settings)
        said = b"".join(messages)
        if b"Switching" in said:  # At its iteration cap the dual solver hands over to the primal.
            self.stop_reason = "switched_to_primal"
        elif b"WARNING" in said:
            self.stop_reason = "finished"
        # Its weights favour the label that it lists first.
        return np.ctypeslib.as_array(model.w, (self.X.shape[1],)) * model.get_labels()[0]
