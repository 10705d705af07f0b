"""The time of an entrant at the cheapest budget that reaches a task's target."""

import math
import statistics
import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import click

from benchmark_ngm.bench.entrants import TOLERANCES, Entrant
from benchmark_ngm.bench.tasks import Task

_CLOSE = 1.3  # Of the best heat: a peer within this is timed in the final.
_STRIDE = 6  # Tolerances that a heat climbs by.
_REST = 0.05  # Seconds, in which the last entrant's threads stop spinning.
_FINAL_SECONDS, _FEWEST, _MOST = 0.3, 3, 41  # To spend on a median, and its repetitions.
_COLD = 2.0  # Seconds. A first call may spend so many on importing its library.
_LONG = 1.0  # Seconds. A call of this length is timed once more, and not three times.


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float
    #: Processor time over wall time: the threads that it kept busy, working or spinning.
    threads: float


@dataclass
class Heat:
    entrant: Entrant
    container: Any
    budget: float
    seconds: float


def _once(entrant: Entrant, container: Any, budget: float, whole: bool) -> tuple[Any, float]:
    start = time.perf_counter()
    theta = entrant.fit(entrant.convert() if whole else container, budget)
    return theta, time.perf_counter() - start


def _next_place(entrant: Entrant, misses: list[tuple[int, float]], limit: float) -> int:
    """That of the budget which should take a little over `limit`, going by the last two misses."""
    iterations, (b, at_b) = entrant.budgets, misses[-1]
    a, at_a = misses[-2] if len(misses) > 1 else misses[-1]
    power = math.log(at_b / at_a) / math.log(iterations[b] / iterations[a]) if a != b else 1.0
    growth = min(entrant.growth, (_CLOSE * limit / at_b) ** (1 / max(power, 1.0)))
    return bisect_left(iterations, growth * iterations[b])


def heat(task: Task, entrant: Entrant, whole: bool, limit: float = math.inf) -> Heat | None:
    """Raise the budget until it reaches the target or takes too long, then bisect.

    With `whole`, the conversion to the entrant's container is on the clock.
    """
    budgets, container = entrant.budgets, None if whole else entrant.convert()
    misses: list[tuple[int, float]] = []
    k, hit, seconds = 0, len(budgets), math.inf
    with entrant.context():
        while k < hit:
            theta, took = _once(entrant, container, budgets[k], whole)
            if limit < took < (_FINAL_SECONDS if misses else _COLD):  # It may have been unlucky.
                took = min(took, _once(entrant, container, budgets[k], whole)[1])
            if task.is_reached_by(theta):
                hit, seconds = k, took
            elif took > limit:
                return None
            else:
                misses.append((k, took))
            missed = misses[-1][0] if misses else -1
            if hit < len(budgets):
                k = (missed + hit + 1) // 2
            elif budgets is TOLERANCES:
                k = max(k + 1, min(k + _STRIDE, hit - 1))
            else:
                k = max(k + 1, min(_next_place(entrant, misses, limit), hit - 1))
    return Heat(entrant, container, budgets[hit], seconds) if hit < len(budgets) else None


def final(won: Heat, whole: bool) -> Timing:
    repeats = max(
        _FEWEST if won.seconds < _LONG else 1, min(_MOST, int(_FINAL_SECONDS / won.seconds))
    )
    time.sleep(_REST)
    with won.entrant.context():
        start = time.process_time()
        times = [_once(won.entrant, won.container, won.budget, whole)[1] for _ in range(repeats)]
        threads = (time.process_time() - start) / sum(times)
    return Timing(won.entrant.name, statistics.median(times), threads)


def fastest_within(
    task: Task, entrants: Iterable[Entrant], whole: bool, patience: float
) -> Timing | None:
    """Whoever takes `patience` seconds is dropped."""
    best, heats = patience / _CLOSE, list[Heat]()
    for entrant in entrants:
        if won := heat(task, entrant, whole, _CLOSE * best):
            best, heats = min(best, won.seconds), [*heats, won]
    best = min((won.seconds for won in heats), default=0.0)
    timings = [final(won, whole) for won in heats if won.seconds <= _CLOSE * best]
    return min(timings, key=lambda timing: timing.seconds, default=None)


def fastest(task: Task, entrants: Sequence[Entrant], whole: bool, patience: float) -> Timing:
    """The patience grows until one of them reaches the target."""
    while not (found := fastest_within(task, entrants, whole, patience)):
        if (patience := 5 * patience) > 5000:
            raise click.ClickException(f"{task.label}: no library reached the target.")
    return found
