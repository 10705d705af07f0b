"""Suites: versioned lists of tasks. A released file in `suites/` is never edited."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from benchmark_ngm.analysis.labels import task_labels
from benchmark_ngm.analysis.runs import Task
from benchmark_ngm.errors import InputError

BASELINE = "L-BFGS[memory=10]"
SEEDS = (0, 1, 2)  # benchopt's repetitions, under its base seed 0.


class SuiteTask(BaseModel):
    dataset: str
    rows: int
    nu: float | Literal["inv_n"]
    #: Both are None where the maintainers have not had the data at hand.
    checksum: str | None
    optimum: float | None


class Suite(BaseModel):
    name: str
    version: int
    max_epochs: int
    timeout: float
    tasks: list[SuiteTask]

    @property
    def id(self) -> str:
        return f"{self.name}-{self.version}"

    def task(self, index: int, checksum: str = "") -> Task:
        """A task under the names that benchopt gives it."""
        task = self.tasks[index]
        objective = f"Regularized logistic regression[max_epochs={self.max_epochs},nu={task.nu}]"
        nu = 1 / task.rows if task.nu == "inv_n" else task.nu
        return Task(task.dataset, objective, checksum, nu)

    def label(self, index: int) -> str:
        (label,) = task_labels([self.task(index)]).values()
        return label


def all_suites() -> list[Suite]:
    paths = Path(__file__).with_name("suites").glob("*.json")
    suites = [Suite.model_validate_json(path.read_bytes()) for path in paths]
    return sorted(suites, key=lambda suite: (suite.name, suite.version))


def find_suite(name: str) -> Suite:
    """By its id, or by its name alone for the newest version."""
    suites = all_suites()
    if found := [suite for suite in suites if name in (suite.name, suite.id)]:
        return found[-1]
    raise InputError(f"There is no suite {name!r}. Choose from: {', '.join(s.id for s in suites)}.")
