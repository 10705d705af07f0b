"""The rankings as plain text: all of them in Markdown, and one entry's ranks for a terminal."""

import math

from benchmark_ngm.analysis.labels import scientific
from benchmark_ngm.analysis.scores import target_name
from benchmark_ngm.analysis.tables import Cell, Table
from benchmark_ngm.leaderboard.attempts import TaskAttempt
from benchmark_ngm.leaderboard.ranking import Board, Ranking
from benchmark_ngm.leaderboard.suite import TARGET

_LEAD = (
    "Each solver runs to relative suboptimality 1e-8, and a task's cost is the median over 3 "
    "seeds. On each task the cheapest entry gets 1 point, ten times its cost gets 0.5, and a "
    "hundred times or a failure gets 0. The score is the mean. Equal scores are ordered by the "
    "mean digits of accuracy gained. A typical cost is the geometric mean over the tasks solved. "
    "Times are ranked within one machine. A pass is one "
    "reading of every row, and work is multiply-adds in units of one gradient on all rows."
)


def level(suboptimality: float) -> str:
    return scientific(suboptimality) if suboptimality < 0.1 else f"{suboptimality:.2g}"


def shortfall(attempt: TaskAttempt) -> str:
    """How far a failed attempt got, and what stopped it."""
    if math.isinf(attempt.accuracy):
        return attempt.ending
    return f"{attempt.ending} at {level(attempt.accuracy)}"


def ranks(boards: list[Board], name: str) -> str:
    """A line for each ranking that has this entry. `boards` are one suite's, at each target."""
    rows: list[list[Cell]] = []
    for board in boards:
        for ranking in board.rankings:
            if own := ranking.standing(name):
                leader = board.labels[ranking.standings[0].entry.name]
                place: list[Cell] = ["alone", "–", "–"]
                if ranking.is_contest:
                    place = [f"{own.rank} of {len(ranking.entries)}", f"{own.score:.3f}", leader]
                measure = f"{ranking.axis} to {target_name(board.target)}"
                rows.append([measure, f"{own.solved} of {len(ranking.costs)}", *place])
    return Table([f"{boards[0].suite.id}, by", "solved", "rank", "score", "leader"], rows).aligned()


def markdown(boards: list[Board]) -> str:
    parts = [f"# Leaderboard\n\n{_LEAD}\n"]
    for board in boards:
        machines = [ranking.machine for ranking in board.rankings if ranking.machine]
        target = "" if board.target == TARGET else f" to {target_name(board.target)}"
        for ranking in board.rankings:
            title = f"## {board.suite.id}: by {ranking.axis}{target}"
            if ranking.machine:  # Its name is a stranger's text, which a table's cell escapes.
                parts.append(f"{title}, machine {machines.index(ranking.machine) + 1}\n")
                parts.append(Table(["machine"], [[ranking.machine]]).markdown())
            else:
                parts.append(f"{title}\n")
            parts.append(_table(board, ranking).markdown())
            left_out: list[list[Cell]] = [
                [", ".join(entry.name for entry in entries), reason]
                for reason, entries in ranking.left_out.items()
            ]
            if left_out:
                parts.append(Table(["left out", "because"], left_out).markdown())
    return "\n".join(parts)


def _table(board: Board, ranking: Ranking) -> Table:
    unit = "seconds" if ranking.machine else ranking.axis
    if not ranking.is_contest:
        (entry,) = ranking.entries
        alone: list[list[Cell]] = [
            [entry.name, entry.suite.label(i), shortfall(a) if a.ending else a.costs[ranking.axis]]
            for i, a in enumerate(board.attempts[entry.name])
        ]
        return Table(["entry", "task", unit], alone)
    rows: list[list[Cell]] = [
        [
            *(one.rank, board.labels[one.entry.name], one.entry.name, one.score, one.real_score),
            *(f"{one.solved} of {len(ranking.costs)}", one.typical, one.digits),
        ]
        for one in ranking.standings
    ]
    header = ["rank", "solver", "entry", "score", "on real data", "solved", f"typical {unit}"]
    return Table([*header, "digits"], rows)
