"""The stored form of a submission. It is a stranger's file: JSON and CSV, read as data only."""

import hashlib
import io
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from benchmark_ngm.analysis.runs import METRICS, Run, Series
from benchmark_ngm.errors import InputError
from benchmark_ngm.leaderboard.suite import BASELINE, Suite, find_suite

FORMAT = 1
MAX_BYTES = 2_000_000  # For each of the two files.
HEADER, CURVES = "submission.json", "curves.csv"
KEY = ["baseline", "task", "seed"]
COLUMNS = [*KEY, "time", "value", "grad_norm", "epochs", "passes"]
NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

Text = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f\x7f]*$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Header(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    format: int
    suite: Text
    solver: Text
    solver_file: Annotated[str, Field(pattern=r"^solvers/[A-Za-z0-9_-]+\.py$")]
    solver_hash: Digest
    project_version: Text
    project_commit: Text
    library_versions: Text
    hardware: Text
    device: Text
    threads: Annotated[int, Field(ge=1)]
    data_checksums: list[Digest]  # One a task, in the suite's order.
    stop_reasons: dict[Text, Text]  # By "baseline,task,seed".
    curves_sha256: Digest


@dataclass(frozen=True)
class Submission:
    name: str
    header: Header
    curves: pd.DataFrame

    @cached_property
    def suite(self) -> Suite:
        return find_suite(self.header.suite)

    @cached_property
    def runs(self) -> dict[tuple[bool, int, int], Run]:
        """By whether the run is the baseline's, its task's index, and its seed."""
        runs = {}
        for (baseline, index, seed), rows in self.curves.groupby(KEY):
            key = bool(baseline), int(index), int(seed)
            task = self.suite.task(key[1], self.header.data_checksums[key[1]])
            points = rows.assign(gap=rows.grad_norm**2 / (2 * task.nu)).reset_index(drop=True)
            runs[key] = Run(
                task,
                Series(BASELINE if baseline else self.header.solver, self.name),
                (0, key[2]),
                points.reindex(columns=["time", *METRICS]),
                self.header.stop_reasons.get(run_id(*key), "not recorded"),
            )
        return runs


def run_id(baseline: bool, task: int, seed: int) -> str:
    return f"{int(baseline)},{task},{seed}"


def curves_text(curves: pd.DataFrame) -> str:
    brief = {name: curves[name].map("{:.6g}".format) for name in ("time", "grad_norm")}
    return curves.assign(**brief)[COLUMNS].to_csv(index=False, lineterminator="\n")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def read_submission(folder: Path) -> Submission:
    """Checks the form. `verify.check` checks the content."""
    if not folder.is_dir() or folder.is_symlink():
        raise InputError("not a folder")
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    if names != {HEADER, CURVES}:
        raise InputError(f"must hold {HEADER} and {CURVES} and no more, but holds {sorted(names)}")
    header, text = _header(_read(folder / HEADER)), _read(folder / CURVES)
    if digest(text) != header.curves_sha256:
        raise InputError(f"{CURVES} does not match its checksum: it was edited after `submit`")
    submission = Submission(folder.resolve().name, header, _curves(text))
    if header.suite != submission.suite.id:
        raise InputError(f"{HEADER}: the suite needs its version, as in {submission.suite.id}")
    tasks = len(submission.suite.tasks)
    if len(header.data_checksums) != tasks:
        raise InputError(f"{HEADER} must have one data checksum for each of the {tasks} tasks")
    for name, count in (("baseline", 2), ("task", tasks), ("seed", 3)):
        if not submission.curves[name].isin(range(count)).all():
            raise InputError(f"{CURVES}: {name} must be a whole number below {count}")
    return submission


def _read(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        raise InputError(f"{path.name} is not a plain file")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path.name} has {size:,} bytes, past the limit of {MAX_BYTES:,}")
    try:
        return path.read_text(encoding="utf-8-sig")  # Also undoes git's change of line ends.
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text") from None


def _header(text: str) -> Header:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{HEADER} is not JSON: {error}") from None
    found = fields.get("format") if isinstance(fields, dict) else None
    if found != FORMAT:
        raise InputError(f"{HEADER} has format {found!r:.20}, and this release reads {FORMAT}")
    return validated(fields)


def validated(fields: dict[str, object]) -> Header:
    try:
        return Header.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{HEADER}: {first['loc'][0]!r:.40}: {first['msg']}") from None


def _curves(text: str) -> pd.DataFrame:
    if text.partition("\n")[0] != ",".join(COLUMNS):
        raise InputError(f"{CURVES} must have the columns {', '.join(COLUMNS)}")
    try:
        return pd.read_csv(io.StringIO(text), dtype=np.float64)
    except ValueError as error:
        raise InputError(f"{CURVES} is not a table of numbers: {str(error)!r:.120}") from None
