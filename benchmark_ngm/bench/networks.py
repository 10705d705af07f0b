"""ARNGM tuned, at its defaults, against torch.optim.Adam at its best of eight settings.

Both train a network of 32 hidden units, with softmax and ν = 1e-4, for 20 epochs from one start.
NAMES are LIBSVM files or bundled datasets.
"""

import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import torch
from scipy import sparse

from benchmark_ngm.backends.cpu import cpu_backend
from benchmark_ngm.bench import print_machine, print_row
from benchmark_ngm.data.arrays import Data
from benchmark_ngm.data.bundled import NAMES, load_bundled
from benchmark_ngm.data.svmlight import load_file
from benchmark_ngm.judge import Judge
from benchmark_ngm.methods.arngm import Options, arngm
from benchmark_ngm.problem import Form, Problem
from benchmark_ngm.problem.losses import Softmax
from benchmark_ngm.threads import blas_threads, thread_count

HIDDEN, NU, EPOCHS = 32, 1e-4, 20
GRID = tuple(product((32, 128), (1e-3, 3e-3, 1e-2, 3e-2)))  # Batch sizes and steps.


class Reached(NamedTuple):
    value: float
    passes: float
    seconds: float


class Task:
    def __init__(self, data: Data, seed: int, clock: Callable[[], float]) -> None:
        self._form = Form(Softmax(), hidden=HIDDEN, outputs=len(data.classes))
        self._train, self._seed, self._clock = data.train, seed, clock
        self._judge = Judge(data, NU, self._form)

    def _problem(self) -> Problem:
        return Problem(cpu_backend(self._train.X, self._train.y), NU, self._form, seed=self._seed)

    def arngm(self, epochs: float = EPOCHS) -> list[Reached]:
        """Every iterate within the budget."""
        began, problem, found = self._clock(), self._problem(), []
        with blas_threads():
            for iterate in arngm(problem, Options(), np.random.default_rng(self._seed)):
                if problem.epochs > epochs:
                    break
                found.append((iterate.theta, problem.passes, self._clock() - began))
        return [Reached(self._judge.value(theta), *spent) for theta, *spent in found]

    def adam(self, batch_size: int, step: float) -> Reached:
        X, y = self._train.X, torch.tensor(self._train.y).clip(0).long()
        X = torch.tensor(X.toarray() if sparse.issparse(X) else X)
        shapes = [(X.shape[1], HIDDEN), (HIDDEN,), (HIDDEN, self._form.outputs), (-1,)]
        parts = np.split(self._problem().start(), np.cumsum([np.prod(s) for s in shapes[:-1]]))
        W, b, V, c = parameters = [
            torch.tensor(part.reshape(shape), requires_grad=True)
            for part, shape in zip(parts, shapes, strict=True)
        ]
        # Adam adds weight_decay·θ to the gradient, which is the ℓ2 penalty's.
        optimiser = torch.optim.Adam(parameters, step, weight_decay=NU, fused=True)
        generator, began = torch.Generator().manual_seed(self._seed), self._clock()
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(y), generator=generator).split(batch_size):
                optimiser.zero_grad()
                z = torch.addmm(c, torch.addmm(b, X[rows], W).tanh(), V)
                torch.autograd.backward(torch.nn.functional.cross_entropy(z, y[rows]))
                optimiser.step()
        seconds = self._clock() - began
        theta = torch.cat([part.detach().flatten() for part in parameters]).numpy()
        return Reached(self._judge.value(theta), EPOCHS, seconds)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, required=True)
@click.option("--seed", default=0, help="Of the start and of the batches.")
@click.option("--cpu-time", is_flag=True, help="Count the processor's seconds, not the clock's.")
def main(names: tuple[str, ...], seed: int, cpu_time: bool) -> None:
    torch.set_num_threads(thread_count())
    print_machine()
    titles = ("Adam's batch, step", "Adam h", "ARNGM h", "Lower", "Adam s", "ARNGM passes, s")
    print_row("Data", *titles, "To Adam's h", header=True)
    for name in names:
        data = load_bundled(name) if name in NAMES else load_file(Path(name))
        task = Task(data, seed, time.process_time if cpu_time else time.perf_counter)
        task.arngm(2)  # Compiles.
        curve = task.arngm()
        rival, setting = min((task.adam(*setting), setting) for setting in GRID)
        level = next((point for point in curve if point.value <= rival.value), None)
        print_row(
            Path(name).name.removesuffix(".bz2"),
            "{}, {}".format(*setting),
            f"{rival.value:#.3g}",
            f"{curve[-1].value:#.3g}",
            "ARNGM" if curve[-1].value < rival.value else "Adam",
            f"{rival.seconds:.2f}",
            *(f"{p.passes:.0f}, {p.seconds:.2f}" if p else "never" for p in (curve[-1], level)),
        )


if __name__ == "__main__":
    main()
