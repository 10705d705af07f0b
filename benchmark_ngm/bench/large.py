"""The estimator against the fastest library on large data, to relative suboptimality 1e-6.

Each side fits as a user would: from arrays to weights, with an intercept, in the data's own type.
A library is given up once it has taken --patience times our time, and the ratio is then a bound.
The embeddings need `transformers`, and are computed once.
"""

import math
from pathlib import Path

import click
import numpy as np

from benchmark_ngm.bench import ms, print_machine, print_row, require_core, summary
from benchmark_ngm.bench.entrants import ours, peer_option, peers
from benchmark_ngm.bench.large_sets import DENSE, SPARSE
from benchmark_ngm.bench.tasks import Task, data_option
from benchmark_ngm.bench.timing import fastest_within, final, heat

TARGET = 1e-6


def compare(task: Task, chosen: tuple[str, ...], patience: float) -> float:
    *_, estimator = ours(task)
    won = heat(task, estimator, True)
    own = final(won, True).seconds if won else math.inf
    peer = fastest_within(task, peers(task, chosen), True, patience * min(own, 100))
    shape = f"{task.X.shape[0]:,} × {task.X.shape[1]:,}, {len(np.unique(task.y))}"
    ratio = peer.seconds / own if peer else patience
    theirs = (
        (peer.name, ms(peer.seconds), f"{ratio:.1f}×") if peer else ("", "", f"over {ratio:g}×")
    )
    print_row(task.label, shape, f"{task.C:g}", ms(own), *theirs)
    return ratio


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*DENSE, *SPARSE]))
@data_option
@peer_option
@click.option("-C", "strengths", type=float, multiple=True, default=(1, 100), show_default=True)
@click.option("--patience", type=click.FloatRange(1), default=4.0, show_default=True)
def main(
    names: tuple[str, ...],
    data: Path | None,
    chosen: tuple[str, ...],
    strengths: tuple[float, ...],
    patience: float,
) -> None:
    require_core()
    print_machine()
    for group in (DENSE, SPARSE):
        if not (wanted := [name for name in group if name in names or not names]):
            continue
        if group is SPARSE and data is None:
            raise click.ClickException("The sparse sets need --data: see docs/performance.md.")
        header = "Data", "Rows × columns, classes", "C", "Ours (ms)", "Fastest library", "Its ms"
        print_row(*header, "Ratio", header=True)
        ratios = []
        for name in wanted:
            X, y = group[name](data or Path())
            for C in strengths:
                task = Task(name, X, y, 1 / (C * len(y)), intercept=True, accuracy=TARGET)
                ratios.append(compare(task, chosen, patience))
        print(f"\n{summary(ratios)}\n")


if __name__ == "__main__":
    main()
