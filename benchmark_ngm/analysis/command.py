"""`benchmark-ngm report`. It imports what it needs once called, so that --help is quick."""

from pathlib import Path
from typing import Any

import click

from benchmark_ngm.support.errors import InputError, as_number

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_METRICS = "suboptimality value grad_norm test_loss test_error nonzeros batch_size damping"
_WIDTHS = {"one": 3.25, "two": 6.75}  # Inches: a column and the text of a two-column page.


def _inches(width: str) -> float:
    inches = _WIDTHS.get(width) or as_number("--width", width, alternative=", one or two")
    if not 2.5 <= inches <= 30:
        raise InputError(f"--width={width} is not valid. Give one, two, or 2.5 to 30 inches.")
    return inches


def _target(text: str) -> float:
    if (target := as_number("--target", text)) >= 1:
        raise InputError(f"--target={text} is not valid. Give a share below 1, such as 1e-6.")
    return target


@click.command()
@click.argument("results", nargs=-1, required=True, type=_FILE)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="report",
    show_default=True,
)
@click.option("--config", type=_FILE, help="Also list the runs of this config that left no rows.")
@click.option("--best", is_flag=True, help="Keep each method's best setting on each problem.")
@click.option("--best-overall", is_flag=True, help="Keep one setting a method, for all problems.")
@click.option(
    "-s",
    "--solver",
    "solvers",
    multiple=True,
    metavar="NAME",
    help="Show these solvers, in this order. Give a label, a solver's name or benchopt's full "
    "name, in which * stands for any text.  [default: all]",
)
@click.option(
    "-p",
    "--problem",
    "problems",
    multiple=True,
    metavar="NAME",
    help="Show these panels, in this order. Give a label or a dataset.  [default: all]",
)
@click.option(
    "--rename",
    "renames",
    nargs=2,
    multiple=True,
    metavar="OLD NEW",
    help="Relabel one solver or problem.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    type=click.Choice(_METRICS.split()),
    help="The figures' vertical axis.  [default: those that suit the problems]",
)
@click.option(
    "--axis",
    "axes",
    multiple=True,
    type=click.Choice(["epochs", "passes", "work", "time", "iteration"]),
    help="Of the figures and the table. Work is multiply-adds, in units of one gradient on all "
    "rows. Tuning uses the first, or else passes.  [default: all but iteration]",
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="NUMBER",
    help="A relative suboptimality. Tuning and profiles use the tightest.  [default: 1e-4, 1e-8]",
)
@click.option(
    "--x-scale",
    type=click.Choice(["auto", "linear", "log"]),
    default="auto",
    show_default=True,
    help="auto is log for time, and where one curve is over 5 times as long as another.",
)
@click.option(
    "--width",
    default="two",
    show_default=True,
    help="one column of a paper (3.25 in), two (6.75 in), or a number of inches.",
)
def report(
    results: tuple[Path, ...],
    output: Path,
    config: Path | None,
    best: bool,
    best_overall: bool,
    targets: tuple[str, ...],
    width: str,
    **chosen: Any,
) -> None:
    """Write a page, figures and tables from benchopt's RESULTS, parquet or CSV files.

    Repeat an option to give several solvers, problems, metrics, axes or targets.
    """
    if best and best_overall:
        raise InputError("Give --best or --best-overall, not both.")
    chosen |= {"targets": list(map(_target, targets)), "width": _inches(width)}

    from benchmark_ngm.analysis.planned import planned_runs
    from benchmark_ngm.analysis.report import write_report
    from benchmark_ngm.analysis.runs import read_runs
    from benchmark_ngm.analysis.troubles import read_left_out
    from benchmark_ngm.analysis.view import Choices, view_of

    choices = Choices(best="each" if best else "overall" if best_overall else "", **chosen)
    view = view_of(read_runs(results), choices)
    planned = planned_runs(config) if config else []
    page, summary = write_report(view, output, read_left_out(results), planned)
    click.echo(summary, err=True)  # The page's path stands alone on stdout, for scripts.
    click.echo(page)
