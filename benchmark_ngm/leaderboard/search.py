"""Where a recorded run goes next: a counted one to the target, a library to its cheapest solve."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field

from benchmark_ngm.plugin.stopping import Row, next_budget, solvers_own_end

_STRIDE = 6  # The most tolerances to pass over at once, which is a factor of 17.
_QUICK = 1.0  # Seconds. The cheapest solve is timed twice if it takes less.
_OVER = 1.1  # Of the time limit: the longest that a solve is meant to take.
_MOST_ITERATIONS = 10**7


@dataclass
class Search:
    """A library is solved anew for each point. Trying every budget would take twenty times its
    longest solve, so the budget doubles until it meets the goal, and is then bisected.
    """

    #: The value that meets the target. Without one, a run goes on until its own gap certifies h*.
    goal: float | None
    timeout: float
    max_iterations: float = math.inf
    #: For each library, the places on its grid of budgets that ended its last seed's search.
    _hints: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def __call__(self, curve: list[Row], strategy: str) -> float | str:
        """The next budget, or the reason to stop."""
        row = curve[-1]
        if strategy == "callback":
            if self._hits(row):
                return "target"
            return "timeout" if row["time"] >= self.timeout else row["stop_val"] + 1
        if self.goal is None or strategy == "run_once":
            return self._end(row, strategy) or next_budget(strategy, row["stop_val"])
        return self._bisect(curve, strategy)

    def _hits(self, row: Row) -> bool:
        return self.goal is not None and row["objective_value"] <= self.goal

    def _end(self, row: Row, strategy: str) -> str | None:
        """Why no larger budget is worth a try."""
        if not math.isfinite(row["objective_value"]):
            return "diverged"
        return "timeout" if row["time"] >= self.timeout else solvers_own_end(row, strategy)

    def _bisect(self, curve: list[Row], strategy: str) -> float | str:
        row, grid = curve[-1], self._grid(strategy, curve[0]["stop_val"])
        tried = {grid.index(point["stop_val"]): point for point in curve}
        hit = min((k for k, point in tried.items() if self._hits(point)), default=len(grid))
        missed, solver = max((k for k in tried if k < hit), default=-1), row["solver_name"]
        if hit == missed + 1:
            self._hints[solver] = (hit, missed)
            if hit == len(grid):
                return "stalled" if strategy == "tolerance" else "max_passes"
            # A run that ends above h(0) counts as diverged, so it must not end on such a miss.
            is_lost = not row["objective_value"] <= row["initial_value"]
            again = len(curve) == len(tried) and (tried[hit]["time"] < _QUICK or is_lost)
            return grid[hit] if again else "target"
        reason = self._end(tried[missed], strategy)
        if reason and (hit == len(grid) or reason == "timeout"):
            self._hints[solver] = (missed,)
            return reason
        if hinted := [k for k in self._hints.get(solver, ()) if missed < k < hit]:
            return grid[hinted[0]]
        if hit < len(grid):
            return grid[(missed + hit) // 2]
        # A solve cannot be interrupted, so the steps shorten as it nears the time limit.
        room = _OVER * self.timeout / tried[missed]["time"]
        if strategy == "tolerance":
            stride = max(1, int(min(_STRIDE, room)))
            return grid[min(missed + stride, len(grid) - 1)]
        return grid[max(missed + 1, bisect_right(grid, min(2.0, room) * grid[missed]) - 1)]

    def _grid(self, strategy: str, first: float) -> list[float]:
        """The budgets that `benchopt run` would take in turn."""
        grid, most = [first], int(min(self.max_iterations, _MOST_ITERATIONS))
        while grid[-1] > 1e-15 if strategy == "tolerance" else grid[-1] < most:
            grid.append(min(next_budget(strategy, grid[-1]), most))
        return grid
