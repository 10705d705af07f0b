"""The tables of docs/replication.md, from the RESULTS of configs/replication*.yml."""

import math
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from benchmark_ngm.analysis.curves import ROUND_OFF
from benchmark_ngm.analysis.labels import short_name, task_labels
from benchmark_ngm.analysis.runs import Optimum, Run, grouped, optima, read_runs
from benchmark_ngm.bench import print_row

_EPOCHS = 10
_FIGURE_2 = (
    "ARNGM exponential",
    "ARNGM linear",
    "ARNGM exponential residual",
    "ARNGM linear residual",
    "STORM exponential",
    "STORM linear",
)
_FIGURE_3 = ("ARNGM local", "ARNGM local residual")


def final_gap(run: Run, optimum: Optimum) -> float:
    """h − h* at the last point within the budget, so that no method gains by overshooting it."""
    within = run.points[run.points.epochs <= _EPOCHS + 0.01]
    return max(within.value.iloc[-1] - optimum.low, ROUND_OFF)


def epoch_cost(run: Run, optimum: Optimum) -> float:
    return 1e3 * run.points.time.iloc[-1] / run.points.epochs.iloc[-1]


def final_gradient(run: Run, optimum: Optimum) -> float:
    return run.points.grad_norm.iloc[-1]


def order(run: Run, optimum: Optimum) -> float:
    """log(e₃/e₂)/log(e₂/e₁), from the last three gradient norms above round-off."""
    norms = run.points.grad_norm
    falls = np.diff(np.log(norms[norms > 1e-14].to_numpy()[-3:]))
    # A sequence that still wanders has no order.
    return falls[1] / falls[0] if len(falls) == 2 and (falls < 0).all() else math.nan


_TABLES: list[tuple[str, tuple[str, ...], Callable[[Run, Optimum], float], str]] = [
    (f"h − h* within {_EPOCHS} epochs", _FIGURE_2, final_gap, "{:.0e}"),
    ("Milliseconds an epoch", _FIGURE_2, epoch_cost, "{:.3g}"),
    ("Last gradient norm", _FIGURE_3, final_gradient, "{:.0e}"),
    ("Order of convergence", _FIGURE_3, order, "{:.2f}"),
]


@click.command(help=__doc__)
@click.argument("results", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(results: tuple[Path, ...]) -> None:
    runs = read_runs(results)
    bounds = optima(runs)
    for title, solvers, measure, form in _TABLES:
        print(f"\n{title}: the median over seeds.\n")
        print_row("Data", *solvers, header=True)
        for task, by_series in grouped(runs).items():
            medians = {
                short_name(series.solver): np.median([measure(run, bounds[task]) for run in some])
                for series, some in by_series.items()
            }
            cells = (form.format(medians.get(name, math.nan)) for name in solvers)
            print_row(task_labels(bounds)[task], *(cell.replace("nan", "–") for cell in cells))


if __name__ == "__main__":
    main()
