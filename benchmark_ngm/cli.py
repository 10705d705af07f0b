"""The `benchmark-ngm` command. Each subcommand imports what it needs, so that --help is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchmark_ngm import __version__
from benchmark_ngm.analysis.command import report
from benchmark_ngm.rerun.command import rerun as rerun_command
from benchmark_ngm.support.errors import InputError

if TYPE_CHECKING:
    from benchmark_ngm.leaderboard.ranking import Board
    from benchmark_ngm.leaderboard.submission import Submission

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
results_argument = click.argument("results", nargs=-1, required=True, type=FILE)
submissions_option = click.option(
    "--submissions", type=FOLDER, default="leaderboard/submissions", show_default=True
)
suite_option = click.option(
    "--suite",
    default="offline",
    show_default=True,
    help="real is the main one, and downloads data.",
)
benchmark_option = click.option(
    "--benchmark", type=FOLDER, default=".", help="The benchmark that holds the solvers."
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """Reports and the leaderboard of benchmark_ngm. To run solvers, use `benchopt run`."""


@main.command()
@click.argument("folder", type=FOLDER)
def init(folder: Path) -> None:
    """Lay out a working benchmark in FOLDER, or renew one. Your own files stay as they are."""
    from benchmark_ngm.support.layout import lay_out

    outcome = lay_out(folder)
    if outcome.backups:
        click.echo(f"Our files that differed from this release's are now in {outcome.backups}.")
    for path in outcome.edited:
        click.echo(f"  You had edited {path}. Carry your changes over from there.")
    for path in outcome.kept:
        click.echo(f"Kept your own {path}. To get ours of that name, move it and run init again.")
    click.echo(f"Wrote {len(outcome.written)} files. Try:")
    click.echo(f"  benchopt run {folder} --config {folder / 'configs' / 'quickstart.yml'}")


main.add_command(report)
main.add_command(rerun_command)


def _entry_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        submissions_option,
        click.option("--overwrite", is_flag=True, help="Replace an entry of that name."),
        click.option("--link", help="An http or https address, of a paper or of code."),
        click.option("--description", help="What the solver does, in at most 500 characters."),
        click.option("--author", help="Who the site credits."),
        click.option("--name", help="The entry's name. By default, the solver's."),
        suite_option,
    ):
        command = option(command)
    return command


@main.command()
@click.argument("solver")
@_entry_options
@benchmark_option
def enter(
    solver: str,
    suite: str,
    name: str | None,
    overwrite: bool,
    submissions: Path,
    benchmark: Path,
    **about: str | None,
) -> None:
    """Run SOLVER, named as for `benchopt run -s`, on a suite, and write its leaderboard entry.

    It ends with the entry's ranks, and the page that shows its curves.
    """
    from benchmark_ngm.leaderboard.board import write_board
    from benchmark_ngm.leaderboard.record import one_solver, record
    from benchmark_ngm.leaderboard.submit import credit_of, entry_name, free_folder, prepare
    from benchmark_ngm.leaderboard.suite import find_suite

    tasks, credit, solver = find_suite(suite), credit_of(**about), one_solver(benchmark, solver)
    name = entry_name(solver, name)
    free_folder(submissions, tasks, name, overwrite=overwrite)  # Refuses before time is spent.
    runs, left_out = record(benchmark, tasks, [solver], click.echo)
    submission = prepare(runs, left_out, tasks, solver, name, credit, skip_missing=True)
    boards = _submitted(submission, submissions, overwrite)
    preview = benchmark / "outputs" / "leaderboard"
    write_board([boards], preview, benchmark)
    click.echo(f"See its curves in {preview / tasks.id / name}.html")


@main.command()
@results_argument
@click.option("--solver", help="Needed if the results hold several solvers beside L-BFGS.")
@click.option("--skip-missing", is_flag=True, help="The solver skips the tasks that have no run.")
@_entry_options
def submit(
    results: tuple[Path, ...],
    suite: str,
    solver: str | None,
    skip_missing: bool,
    name: str | None,
    overwrite: bool,
    submissions: Path,
    **about: str | None,
) -> None:
    """Turn the RESULTS of a suite into a leaderboard entry."""
    from benchmark_ngm.analysis.runs import read_runs
    from benchmark_ngm.analysis.troubles import read_left_out
    from benchmark_ngm.leaderboard import submit as steps

    credit, runs = steps.credit_of(**about), read_runs(results)
    solver = steps.choose_solver(runs, solver)
    name = steps.entry_name(solver, name)
    tasks = steps.suite_of(runs, suite)
    submission = steps.prepare(
        runs, read_left_out(results), tasks, solver, name, credit, skip_missing=skip_missing
    )
    _submitted(submission, submissions, overwrite)
    click.echo(f"To see its curves, run `benchmark-ngm leaderboard`: site/{tasks.id}/{name}.html")


def _submitted(submission: "Submission", submissions: Path, overwrite: bool) -> list["Board"]:
    """Write the entry and tell its ranks. Returns its suite's boards."""
    from benchmark_ngm.leaderboard.board import boards_of
    from benchmark_ngm.leaderboard.submit import write
    from benchmark_ngm.leaderboard.texts import ranks

    folder = write(submission, submissions, overwrite=overwrite)
    _tell_skips(submission)
    click.echo(f"Wrote {folder}. Open a pull request with it and {submission.header.solver_file}.")
    folders = _entries(submissions, submission.suite.id)
    # Another's faulty entry is named and left out, since it is no fault of this one.
    boards = boards_of(_passing(folders, None, submissions))
    click.echo(f"\n{ranks(boards, submission.name)}")
    return boards


def _tell_skips(submission: "Submission") -> None:
    for index in submission.suite.indices:
        if absence := submission.why_absent(index):
            click.echo(f"  It fails {submission.suite.label(index)} ({absence}).")


@main.command()
@suite_option
@click.option("--add", type=FILE, help="Also record the entries that this YAML file lists.")
@submissions_option
@benchmark_option
def retime(suite: str, add: Path | None, submissions: Path, benchmark: Path) -> None:
    """Record every entry of a board again, on this machine. This executes their solvers' files."""
    from benchmark_ngm.leaderboard import record
    from benchmark_ngm.leaderboard.submit import write
    from benchmark_ngm.leaderboard.suite import find_suite

    tasks, added = find_suite(suite), record.read_entrants(add) if add else {}
    folders = _entries(submissions, tasks.id, may_be_empty=bool(added))
    entries, kept = _verified(folders, None, submissions), 0
    for fresh in record.retime(tasks, entries, added, benchmark, click.echo):
        if isinstance(fresh, str):
            kept += 1
            click.echo(f"Kept {fresh}")
        else:
            click.echo(f"Wrote {write(fresh, submissions, overwrite=True)}")
            _tell_skips(fresh)
    if kept:
        raise InputError(f"{kept} of the entries could not run here, and are unchanged.")


@main.command()
@click.argument("entries", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--rerun", is_flag=True, help="Also run each solver again. This executes its file.")
@benchmark_option
@submissions_option
def verify(entries: tuple[Path, ...], rerun: bool, benchmark: Path, submissions: Path) -> None:
    """Check the folders ENTRIES, or every submission."""
    _verified(list(entries) or _entries(submissions), benchmark if rerun else None, each=True)


@main.command()
@click.option("-o", "--output", type=FOLDER, default="site", show_default=True)
@click.option("--repository", help="The address of the repository, for the site's links.")
@benchmark_option
@submissions_option
def leaderboard(output: Path, repository: str | None, benchmark: Path, submissions: Path) -> None:
    """Check and rank the submissions. Writes a site, from index.html, and leaderboard.md."""
    from benchmark_ngm.leaderboard.board import ranked, write_board
    from benchmark_ngm.leaderboard.submit import credit_of

    address = credit_of(link=repository).link
    entries = _verified(_entries(submissions), None, submissions)
    click.echo(write_board(ranked(entries), output, benchmark, address))


def _entries(submissions: Path, suite: str = "[!.]*", *, may_be_empty: bool = False) -> list[Path]:
    if not (folders := sorted(submissions.glob(f"{suite}/[!.]*"))) and not may_be_empty:
        raise InputError(f"There is no submission in {submissions / suite.removeprefix('[!.]*')}.")
    return folders


def _verified(
    folders: list[Path], benchmark: Path | None, filed_in: Path | None = None, *, each: bool = False
) -> list["Submission"]:
    folders = list(dict.fromkeys(folders))
    passed = _passing(folders, benchmark, filed_in, each=each)
    if len(passed) < len(folders):
        raise InputError(f"{len(folders) - len(passed)} of {len(folders)} submissions failed.")
    return passed


def _passing(
    folders: list[Path], benchmark: Path | None, filed_in: Path | None, *, each: bool = False
) -> list["Submission"]:
    """It prints the faults of the others. With `each`, it also names those that pass."""
    from benchmark_ngm.leaderboard.submission import read_submission
    from benchmark_ngm.leaderboard.verify import check

    passed: dict[tuple[str, str], Submission] = {}
    for folder in folders:
        try:
            submission = read_submission(folder)
            faults = check(submission)
            if (key := (submission.suite.id, submission.name)) in passed:
                faults.append("its suite has another entry of this name")
            # The workflow picks the entries that it reruns by their folder.
            if filed_in and folder.parent.name != key[0]:
                faults.append(f"it belongs in {filed_in / key[0]}")
            if benchmark and not faults:
                from benchmark_ngm.leaderboard.rerun import rerun

                faults = rerun(submission, benchmark)
        except InputError as error:
            faults = [str(error)]
        if faults or each:
            click.echo("\n  ".join([f"{'FAILED' if faults else 'ok'}: {folder}", *faults]))
        if not faults:
            passed[key] = submission
    return list(passed.values())
