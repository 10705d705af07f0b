"""The runs that a config asks for, so that a report can tell which are missing."""

from pathlib import Path

from benchmark_ngm.analysis.names import canonical_name
from benchmark_ngm.plugin.driving import configured_runs


def planned_runs(config: Path) -> list[tuple[str, str, str, int]]:
    """Each one's dataset, objective and solver, by their canonical names, and its repetition."""
    return [
        (canonical_name(dataset), canonical_name(objective), canonical_name(solver), repetition)
        for dataset, objective, solver, repetition in configured_runs(config)
    ]
