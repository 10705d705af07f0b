"""The search for a library's cheapest solve, on made-up libraries."""

import numpy as np
import pytest
from benchopt.stopping_criterion import INFINITY

from benchmark_ngm.leaderboard.search import Search
from benchmark_ngm.plugin.stopping import next_budget


def searched(search, strategy, reaches, seconds, stalls=lambda budget: False):
    """The curve, and why it ended."""
    step, curve = (INFINITY if strategy == "tolerance" else 0), []
    while not isinstance(step, str):
        assert len(curve) < 100, "benchopt would end the run here"
        row = {"solver_name": "Library", "stop_val": step, "time": seconds(step)}
        row |= {"objective_value": 0.0 if reaches(step) else 0.5, "initial_value": 1.0}
        row |= {"optimum_low": 0.0, "objective_grad_norm": 1.0}
        curve.append(row | {"stop_reason": "stalled" if stalls(step) else None})
        step = search(curve, strategy)
    return curve, step


@pytest.mark.parametrize("strategy", ["iteration", "tolerance"])
@pytest.mark.parametrize("seed", range(20))
def test_it_finds_the_budget_that_trying_each_in_turn_would(strategy, seed):
    rng, search = np.random.default_rng(seed), Search(1e-8, 20)
    for _ in range(3):  # A later seed starts from what the last one found, which misleads here.
        needed, sign = 10 ** rng.uniform(0, 3.5), 1
        if strategy == "tolerance":
            needed, sign = -(10 ** rng.uniform(-14, 0)), -1

        def reaches(budget, needed=needed, sign=sign):
            return sign * budget >= needed

        first = INFINITY if strategy == "tolerance" else 0
        while not reaches(first):
            first = next_budget(strategy, first)
        curve, reason = searched(search, strategy, reaches, lambda budget: 1e-3, reaches)
        assert reason == "target"
        assert (
            min(sign * row["stop_val"] for row in curve if reaches(row["stop_val"])) == sign * first
        )
        assert len(curve) < 25


def test_a_solve_past_the_limit_does_not_hide_a_cheaper_one_within_it():
    def seconds(budget):
        return 1e-3 + budget**3 / 100

    curve, reason = searched(Search(1e-8, 20), "iteration", lambda budget: budget >= 11, seconds)
    assert max(row["time"] for row in curve) > 20
    assert (reason, min(row["stop_val"] for row in curve if row["stop_val"] >= 11)) == (
        "target",
        11,
    )


def test_a_library_that_is_too_slow_costs_a_few_time_limits_and_then_one_a_seed():
    search, spent = Search(1e-8, 20), []
    for _ in range(2):
        curve, reason = searched(search, "iteration", lambda _: False, lambda n: 1e-3 + n / 10)
        assert reason == "timeout"
        spent.append(sum(row["time"] for row in curve))
    assert spent[0] < 70
    assert spent[1] < 23


def test_a_tolerance_is_tightened_with_care_near_the_time_limit():
    def seconds(tolerance):
        return max(1e-3, 5 / tolerance**2)

    curve, reason = searched(Search(1e-8, 12), "tolerance", lambda _: False, seconds)
    assert reason == "timeout"
    assert max(row["time"] for row in curve) < 50  # A full stride would take 1,400 s.


def test_a_library_that_stalls_short_of_the_target_is_left_there():
    curve, reason = searched(
        Search(1e-8, 20), "iteration", lambda _: False, lambda _: 1e-3, lambda n: n > 5
    )
    assert (reason, curve[-1]["stop_val"]) == ("stalled", 8)
