"""Time and memory of loading a generated LIBSVM file of kdd-like rows, then of loading it again."""

import os
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmark_ngm.bench import print_machine, print_row
from benchmark_ngm.bench.memory import in_new_process
from benchmark_ngm.data.arrays import arrays_of
from benchmark_ngm.data.simulated import SHAPES, simulate
from benchmark_ngm.data.svmlight import load_file

_BLOCK = 1_000_000


def load(path: Path) -> tuple[float, int]:
    start = time.perf_counter()
    train = load_file(path).train
    return time.perf_counter() - start, sum(a.nbytes for a in arrays_of(train.X, train.y).values())


@click.command(help=__doc__)
@click.argument("millions", nargs=-1, type=click.IntRange(1))
def main(millions: tuple[int, ...]) -> None:
    print_machine()
    sizes = ("Text (MB)", "Matrix (MB)")
    print_row("Rows", *sizes, "First load (s)", "Peak (MB)", "Later load (s)", header=True)
    block = simulate("kdd", _BLOCK / SHAPES["kdd"][0]).train
    table = np.column_stack((block.y > 0, block.X.indices.reshape(_BLOCK, -1) + 1)).tolist()
    text = "".join(("{}" + " {}:1" * 9 + "\n").format(*row) for row in table)
    for count in millions or (2, 20):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["NGM_CACHE"], path = folder, Path(folder, "kdd-like.svm")
            with path.open("w") as file:
                file.writelines([text] * count)
            (first, size), peak = in_new_process(load, path)
            (later, _), _ = in_new_process(load, path)
            megabytes = [f"{n / 1e6:,.0f}" for n in (path.stat().st_size, size, peak)]
        print_row(f"{count} million", *megabytes[:2], f"{first:.1f}", megabytes[2], f"{later:.2f}")


if __name__ == "__main__":
    main()
