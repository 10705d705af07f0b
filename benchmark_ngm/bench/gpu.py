"""Test the Torch back end, then time it on the four synthetic shapes. Run it in a checkout.

It needs Torch, Numba, SciPy, scikit-learn and pytest, but neither benchopt nor a network.
"""

import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice

import click
import numpy as np
import torch

from benchmark_ngm.backends import Array, Backend
from benchmark_ngm.backends.cpu import CpuBackend
from benchmark_ngm.backends.torch import TorchBackend, require_device
from benchmark_ngm.bench import PAPER_SHAPES, TARGET, ms, passes, print_machine, print_row
from benchmark_ngm.data.simulated import simulate
from benchmark_ngm.errors import Unavailable
from benchmark_ngm.judge import judge
from benchmark_ngm.methods.arngm import Options, arngm
from benchmark_ngm.problem import Problem
from benchmark_ngm.provenance import PACKAGE
from benchmark_ngm.threads import blas_threads

NU = 0.01
_MOST_ITERATIONS = 200
#: Runs a method for so many iterations, and returns θ.
Solve = Callable[[Backend, int, int], Array]


def _iterates(backend: Backend, seed: int) -> Iterator[Array]:
    return (i.theta for i in arngm(Problem(backend, NU), Options(), np.random.default_rng(seed)))


def by_arngm(backend: Backend, seed: int, iterations: int) -> Array:
    return next(islice(_iterates(backend, seed), iterations - 1, None))


def by_torch_lbfgs(backend: Backend, seed: int, iterations: int) -> Array:
    """On our passes, which are faster than autograd through a sparse product."""
    rows, theta, scale = (
        backend.take(None),
        backend.zeros(backend.n_features),
        1 / backend.n_samples,
    )

    def closure() -> Array:
        loss, theta.grad, _ = rows.gradient(theta, scale, NU)
        return scale * loss + NU / 2 * theta.dot(theta)

    never = {"max_eval": 10**6, "tolerance_grad": 0, "tolerance_change": 0}
    settings = {"max_iter": iterations, "history_size": 10, "line_search_fn": "strong_wolfe"}
    torch.optim.LBFGS([theta], **settings, **never).step(closure)
    return theta


def seconds_to(target: float, solve: Solve, backend: Backend) -> float:
    """The median over 3 seeds of one unbroken run, of the fewest iterations that get there."""
    everything = Problem(backend, NU).batch()

    def once(seed: int) -> float:
        def reaches(iterations: int) -> bool:
            return everything.values(solve(backend, seed, iterations))[0] <= target

        low, high = 0, 4
        while not reaches(high):
            if high > _MOST_ITERATIONS:
                return math.inf
            low, high = high, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if reaches(middle) else (middle, high)
        backend.synchronize()
        start = time.perf_counter()
        solve(backend, seed, high)
        backend.synchronize()
        return time.perf_counter() - start

    return statistics.median(map(once, range(3)))


@click.command(help=__doc__)
@click.option("--device", type=click.Choice(["cuda", "cpu"]), default="cuda", show_default=True)
@click.option("--fraction", type=click.FloatRange(0.002, 1), default=1.0, help="Of the rows.")
@click.option("--tests/--no-tests", default=True)
def main(device: str, fraction: float, tests: bool) -> None:
    try:
        print(f"Torch device: {require_device(device, np.eye(2), 'float64')}")
    except Unavailable as error:
        raise click.ClickException(str(error)) from None
    print_machine()
    pytest = [sys.executable, "-m", "pytest", "-q", "tests/test_torch.py", "-k", device]
    if tests and subprocess.run(pytest, cwd=PACKAGE.parent).returncode:
        raise click.ClickException("The tests failed, so nothing was timed.")
    speed, pass_rows = passes.bandwidth(TorchBackend(np.eye(2), np.ones(2), device, "float64")), []
    print(f"\nSynthetic data, nu = {NU}, float64: ms to relative suboptimality {TARGET:g}.\n")
    print_row("Shape", "ARNGM, Torch", "ARNGM, CPU back end", "torch.optim.LBFGS", header=True)
    for shape in PAPER_SHAPES:
        data = simulate(shape, fraction)
        X, y = data.train.X, data.train.y
        with blas_threads():
            host = CpuBackend(X, y)
            solved = judge(data, NU, by_arngm(host, 0, 30))
            optimum = solved["value"] - solved["gap"]
            target = optimum + TARGET * (math.log(2) - optimum)
            on_host = seconds_to(target, by_arngm, host)
            card = TorchBackend(X, y, device, "float64")
            ours, lbfgs = (seconds_to(target, solve, card) for solve in (by_arngm, by_torch_lbfgs))
        print_row(shape, ms(ours), *(f"{ms(t)} ({t / ours:.1f}×)" for t in (on_host, lbfgs)))
        pass_rows.append(passes.pass_row(shape, data.train, card, speed))
    print(f"\nThe device's memory delivers {speed / 1e9:,.0f} GB/s.\n")
    print_row(*passes.HEADER, header=True)
    for row in pass_rows:
        print_row(*row)


if __name__ == "__main__":
    main()
