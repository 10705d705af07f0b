"""How many threads a run may use, and who gets them."""

import os
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller sees it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

# joblib sets the first two in its workers, Dask the second, SLURM the third.
LIMITS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK")


@cache
def thread_count() -> int:
    """The cores of this process, or the smallest share that a scheduler gave it."""
    if os.environ.get("SUBMITIT_EXECUTOR") == "local":
        return 1  # Without SLURM, submitit starts all its jobs at once and sets no limit.
    shares = [os.environ.get(name, "") for name in LIMITS]
    return max(1, min([cpu_count(), *(int(share) for share in shares if share.isdigit())]))


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def blas_threads(count: int = 1) -> AbstractContextManager[Any]:
    """Limit BLAS. After a threaded call its workers spin, and take cores from the next kernel."""
    return _controller().limit(limits=count, user_api="blas")
