"""Default ARNGM against the fastest peer, to relative suboptimality 1e-8, through benchopt.

Sampling every peer's whole curve would take hours. So heats first search each peer's grid of
budgets for the smallest that reaches the target, and drop a peer once it is slower than the
best. The final is one benchopt run of ARNGM and every peer within 30% of the best.

NAMES are a9a, w8a, news20.10v10, rcv1, news20, susy and kdd (the default), or LIBSVM files.
"""

import math
import os
import statistics
from functools import cache
from pathlib import Path

import click
import pandas as pd

from benchmark_ngm.bench import TARGET, ms, print_machine, print_row
from benchmark_ngm.data.cache import cache_folder
from benchmark_ngm.plugin.driving import run_quietly
from benchmark_ngm.plugin.stopping import Plan, Row, next_budget, steered_by

OURS = "ARNGM-NumPy"
# The likely winners come first, so that the others can be dropped early.
PEERS = (
    "sklearn[solver=newton-cholesky]",
    "LIBLINEAR[solver=dual]",
    "Cyanure[solver=qning-miso]",
    "sklearn[solver=lbfgs]",
    "LIBLINEAR[solver=primal]",
    "Cyanure[solver=miso]",
    "Cyanure[solver=catalyst-miso]",
    "Cyanure[solver=qning-ista]",
    "sklearn[solver=newton-cg]",
    "sklearn[solver=saga]",
)
REAL = ("a9a", "w8a", "news20.10v10")
SIMULATED = {"rcv1": 1.0, "news20": 1.0, "susy": 1.0, "kdd": 0.1}
_CLOSE = 1.3


@cache
def budgets(strategy: str) -> list[float]:
    """The budgets at which an ordinary run samples a library, after its point at θ = 0."""
    grid = [next_budget(strategy, math.inf if strategy == "tolerance" else 0)]
    while len(grid) < (80 if strategy == "tolerance" else 200):
        grid.append(next_budget(strategy, grid[-1]))
    return grid


def heat(target: float, seconds: float) -> Plan:
    """Raise the budget until it reaches the target or takes too long, then bisect."""

    def plan(curve: list[Row], strategy: str) -> float | None:
        grid = budgets(strategy)
        rows = {grid.index(row["stop_val"]): row for row in curve[1:]}
        hit = min((k for k in rows if rows[k]["objective_value"] <= target), default=len(grid))
        missed = sorted(k for k in rows if k < hit)
        if not rows:
            return grid[0]
        low = missed[-1] if missed else -1
        if low + 1 == hit or (missed and rows[low]["time"] > seconds):
            return None
        if hit < len(grid):
            return grid[(low + hit) // 2]
        if rows[low]["stop_reason"]:
            return None
        if strategy == "tolerance":
            return grid[min(low + 4, hit - 1)]
        # Aim just past the time limit, but at most quadruple the budget.
        before = rows[missed[-2]] if len(missed) > 1 else curve[0]
        pace = max(rows[low]["time"] - before["time"], 1e-9) / (grid[low] - before["stop_val"])
        aim = min(4 * grid[low], grid[low] + (1.1 * seconds - rows[low]["time"]) / pace)
        return next((budget for budget in grid if budget >= aim), grid[-1])

    return plan


def final(target: float, winning: dict[str, float]) -> Plan:
    """Start one step below the budget that won the heat, and go on to the target."""

    def plan(curve: list[Row], strategy: str) -> float | None:
        row = curve[-1]
        if row["objective_value"] <= target or row["stop_reason"]:
            return None
        if len(curve) > 1 or strategy == "callback":
            return next_budget(strategy, row["stop_val"])
        grid = budgets(strategy)
        return grid[max(0, grid.index(winning[row["solver_name"]]) - 1)]

    return plan


def run(dataset: object, nu: object, solvers: list[str], repeats: int = 1) -> pd.DataFrame | None:
    return run_quietly(Path(), dataset, f"*[nu={nu}]", solvers, repeats)


def race(dataset: object, nu: object, repeats: int) -> tuple[float, str, float] | None:
    """Our median seconds, the fastest peer, and its median seconds."""
    if (reference := run(dataset, nu, [OURS])) is None:
        return None
    optimum = (reference.objective_value - reference.objective_gap).max()
    target = optimum + TARGET * (math.log(2) - optimum)
    times, winning = {}, {}
    best = 100 * reference.time.iloc[-1]
    for peer in PEERS:
        with steered_by(heat(target, _CLOSE * best)):
            rows = run(dataset, nu, [peer])
        if rows is not None and len(hits := rows[rows.objective_value <= target]):
            times[peer], winning[peer] = hits.time.iloc[-1], hits.stop_val.iloc[-1]
            best = min(best, times[peer])
    finalists = [peer for peer in times if times[peer] <= _CLOSE * min(times.values())]
    if not finalists:
        raise click.ClickException("No peer reached the target. Install them: make install")
    with steered_by(final(target, winning)):
        rows = run(dataset, nu, [OURS, *finalists], repeats if best > 1 else 3 * repeats)
    assert rows is not None
    rows["time"] = rows.time.where(rows.objective_value <= target, math.inf)
    medians = rows.groupby(["solver_name", "idx_rep"]).time.min().groupby("solver_name").median()
    peers = medians[finalists]
    return medians.drop(finalists).iloc[0], peers.idxmin(), peers.min()


def news20_10v10() -> Path:
    """The 20-class news20 of the LIBSVM collection, as classes 1 to 10 against 11 to 20."""
    from libsvmdata import fetch_dataset
    from sklearn.datasets import dump_svmlight_file

    path = cache_folder() / "news20.10v10"
    if not path.exists():
        X, y = fetch_dataset("news20.multiclass")
        path.parent.mkdir(parents=True, exist_ok=True)
        dump_svmlight_file(X.tocsr(), y <= 10, f"{path}.draft", zero_based=False)
        os.rename(f"{path}.draft", path)
    return path


def dataset_for(name: str, folder: Path | None) -> object:
    if name in SIMULATED:
        return {"Simulated": {"shape": name, "fraction": SIMULATED[name]}}
    if name not in REAL:
        return {"File": {"path": name}}
    if folder is None and name != "news20.10v10":
        return {"LIBSVM": {"dataset": name}}
    return {"File": {"path": str(folder / f"{name}.bz2" if folder else news20_10v10())}}


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="NGM_TEST_DATA",
    help="A folder with a9a.bz2, w8a.bz2 and news20.10v10.bz2. Without it they are downloaded.",
)
@click.option("--repeats", type=click.IntRange(3), default=3, help="Tripled for tasks under 1 s.")
def main(names: tuple[str, ...], data: Path | None, repeats: int) -> None:
    for name in names:
        if name not in (*REAL, *SIMULATED) and not Path(name).is_file():
            tasks = ", ".join((*REAL, *SIMULATED))
            raise click.UsageError(f"{name} is neither a file nor one of {tasks}.")
    print_machine()
    print_row("Data", "nu", "ARNGM (ms)", "Fastest peer", "Peer (ms)", "Ratio", header=True)
    ratios = []
    for name in names or (*REAL, *SIMULATED):
        label = f"{name} shape (synthetic)" if name in SIMULATED else Path(name).name
        try:
            dataset = dataset_for(name, data)
        except (OSError, RuntimeError):  # libsvmdata's downloader raises either.
            dataset = None
        for nu in (0.01, "inv_n"):
            if dataset is None or (result := race(dataset, nu, repeats)) is None:
                print_row(label, nu, "not run (offline? see --data)", "", "", "")
                continue
            ours, peer, theirs = result
            ratios.append(theirs / ours)
            peer = peer.replace("[solver=", " ").rstrip("]")
            print_row(label, nu, ms(ours), peer, ms(theirs), f"{ratios[-1]:.1f}×")
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean of {len(ratios)} tasks: {mean:.1f}×. Least: {min(ratios):.1f}×.")


if __name__ == "__main__":
    main()
