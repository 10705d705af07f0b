"""Recording entries on this machine: one new entry, or all of a board again."""

from collections.abc import Callable, Iterator
from pathlib import Path

import click
import yaml

from benchmark_ngm.analysis.labels import solver_label
from benchmark_ngm.analysis.names import canonical_name
from benchmark_ngm.analysis.runs import Run
from benchmark_ngm.analysis.troubles import LeftOut
from benchmark_ngm.leaderboard.running import run_task, solver_of
from benchmark_ngm.leaderboard.search import Search
from benchmark_ngm.leaderboard.submission import Credit, Submission, validated
from benchmark_ngm.leaderboard.submit import entry_name, prepare
from benchmark_ngm.leaderboard.suite import TARGET, Suite
from benchmark_ngm.plugin.driving import require_data, solver_names
from benchmark_ngm.support.core import require_core
from benchmark_ngm.support.errors import InputError

Say = Callable[[str], None]


def one_solver(benchmark: Path, pattern: str) -> str:
    names = sorted({canonical_name(name) for name in solver_names(benchmark, pattern)})
    if len(names) != 1:
        listed = "".join(f"\n  {name}" for name in names)
        raise InputError(f"One setting serves all tasks. Name one of:{listed}")
    return names[0]


def record(
    benchmark: Path, suite: Suite, solvers: list[str], say: Say
) -> tuple[list[Run], list[LeftOut]]:
    """All solvers take a task in turn, so that a drift in the machine's speed meets them alike."""
    require_core("An entry")
    require_data(benchmark, (task.dataset for task in suite.tasks))
    runs, left_out = [], []
    for index, task in enumerate(suite.tasks):
        say(f"[{index + 1}/{len(suite.tasks)}] {suite.label(index)}")
        goal = task.pinned.surely_within(TARGET) if task.pinned else None
        search = Search(goal, suite.time_limit, suite.max_iterations)
        found, absent = run_task(
            benchmark, suite, index, solvers + suite.baselines, search, suite.timeout
        )
        runs += found
        left_out += absent
        for one in absent:
            say(f"  {solver_label(one.solver)}: {one.status}: {one.reason}")
    return runs, left_out


class Entrant(Credit):
    """What it takes to record an entry."""

    solver: str  # As for `benchopt run -s`.


def read_entrants(path: Path) -> dict[str, Entrant]:
    """From a YAML file, by their entries' names."""
    try:
        listed = dict(yaml.safe_load(path.read_bytes()))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{path} must map entries' names to their fields: {error}") from None
    return {
        entry_name("", str(name)): validated(Entrant, fields, f"{path}, {name}: ")
        for name, fields in listed.items()
    }


def retime(
    suite: Suite, entries: list[Submission], added: dict[str, Entrant], benchmark: Path, say: Say
) -> Iterator[Submission | str]:
    """Each entry anew, with its name and credit, or the reason why it must stay as it is."""
    stored, runnable = {entry.name: entry for entry in entries}, {}
    for name in {**stored, **added}:
        try:  # One name that benchopt refuses would end the run of them all.
            pattern = added[name].solver if name in added else solver_of(stored[name].header)
            runnable[name] = one_solver(benchmark, pattern)
        except (InputError, click.ClickException) as error:
            yield f"{name}: {str(error).splitlines()[0]}"
    if not runnable:
        return
    runs, left_out = record(benchmark, suite, list(runnable.values()), say)
    for name, solver in runnable.items():
        credit = (added[name] if name in added else stored[name].header).credit
        try:
            fresh = prepare(runs, left_out, suite, solver, name, credit, skip_missing=True)
        except InputError as error:
            yield f"{name}: {error}"
            continue
        # What this machine lacks, such as memory, must not fail someone's entry.
        before = stored.get(name, fresh)
        lost = [suite.label(i) for i in suite.indices if fresh.skips(i) and not before.skips(i)]
        yield f"{name}: it does not run here on {'; '.join(lost)}" if lost else fresh
