"""The stored form of a submission. It is a stranger's file: JSON and CSV, read as data only."""

import datetime
import hashlib
import io
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from benchmark_ngm.analysis.names import canonical_name
from benchmark_ngm.analysis.optimum import Optimum
from benchmark_ngm.analysis.runs import METRICS, Run, Series, optima
from benchmark_ngm.leaderboard.suite import BASELINE, SEEDS, Suite, find_suite
from benchmark_ngm.support.errors import InputError

FORMAT = 4
MAX_BYTES = 2_000_000  # For each of the two files.
HEADER, CURVES = "submission.json", "curves.csv"
KEY = ["baseline", "task", "seed"]
COLUMNS = [*KEY, "time", "value", "grad_norm", "epochs", "passes"]
ADDED_COLUMNS = ["work", "gap", "budget"]  # By format 3.
#: The fields of the header that came after format 1.
_SINCE = {"date": 2, "author": 2, "description": 2, "link": 2, "plans": 3}
NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
#: The stop reasons of a run that has no points, with the format that brought each.
SKIPPED, ERROR = "skipped", "error"
_WITHOUT_POINTS = {SKIPPED: 2, ERROR: 4}

#: Whether a run is the baseline's, its task's index, and its seed.
Key = tuple[bool, int, int]


def web_address(text: str) -> str:
    parts = urlsplit(text)
    if not (text.lower().startswith(("http://", "https://")) and parts.hostname) or " " in text:
        raise ValueError("must be an http:// or https:// address, with no spaces")
    return text


def _day(text: str) -> str:
    if datetime.date.fromisoformat(text).isoformat() != text:
        raise ValueError("must be written as YYYY-MM-DD")
    return text


Text = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f\x7f]*$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Credit(BaseModel):
    """What a contributor may say of an entry."""

    model_config = ConfigDict(strict=True, extra="forbid")

    author: Text | None = None
    description: Text | None = None
    link: Annotated[Text, AfterValidator(web_address)] | None = None

    @property
    def credit(self) -> "Credit":
        return Credit(author=self.author, description=self.description, link=self.link)


class Header(Credit):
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
    date: Annotated[Text, AfterValidator(_day)] | None = None
    #: For each task, what the solver chose from its shape. It is absent if it has no such choice.
    plans: list[Text] | None = None


@dataclass(frozen=True)
class Submission:
    name: str
    header: Header
    curves: pd.DataFrame

    @cached_property
    def suite(self) -> Suite:
        return find_suite(self.header.suite)

    @cached_property
    def runs(self) -> dict[Key, Run]:
        table, runs = self.curves.reindex(columns=[*KEY, "time", "budget", *METRICS]), {}
        if self.header.format < 3:  # Its tasks are all ℓ2 with no intercept, where this is a bound.
            nu = table.task.map({i: self.suite.task(i).nu for i in self.suite.indices})
            table["gap"] = table.grad_norm**2 / (2 * nu)
        for (baseline, index, seed), rows in table.groupby(KEY):
            key = bool(baseline), int(index), int(seed)
            task = self.suite.task(key[1], self.header.data_checksums[key[1]])
            runs[key] = Run(
                task,
                Series(BASELINE if baseline else canonical_name(self.header.solver), self.name),
                (0, key[2]),
                rows.reset_index(drop=True),
                self.header.stop_reasons.get(run_id(*key), "not recorded"),
            )
        return runs

    def why_absent(self, index: int) -> str | None:
        """SKIPPED or ERROR, for a task on which it has no run and says so."""
        keys = [(False, index, seed) for seed in SEEDS]
        reasons = {self.header.stop_reasons.get(run_id(*key)) for key in keys}
        for reason, since in _WITHOUT_POINTS.items():
            if reasons == {reason} and self.header.format >= since and not self.runs.keys() & keys:
                return reason
        return None

    def skips(self, index: int) -> bool:
        return self.why_absent(index) is not None

    def optimum(self, index: int) -> Optimum:
        """The suite's h*. Where it has none, what this entry's own gradients certify."""
        task = self.suite.tasks[index]
        runs = [run for key, run in self.runs.items() if key[1] == index]
        if task.pinned or not runs:
            return task.pinned or Optimum(0.0, task.initial, task.initial)
        return optima(runs)[runs[0].task]


def run_id(baseline: bool, task: int, seed: int) -> str:
    return f"{int(baseline)},{task},{seed}"


def curves_text(curves: pd.DataFrame) -> str:
    rounded = curves.columns.intersection(["time", "grad_norm", "work", "gap"])
    brief = {name: curves[name].map("{:.6g}".format, na_action="ignore") for name in rounded}
    return curves.assign(**brief).to_csv(index=False, lineterminator="\n")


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
    submission = Submission(folder.resolve().name, header, _curves(text, header.format))
    if header.suite != submission.suite.id:
        raise InputError(f"{HEADER}: the suite needs its version, as in {submission.suite.id}")
    suite, tasks = submission.suite, len(submission.suite.tasks)
    if header.format < (least := 1 + (suite.max_passes is not None) + (not suite.has_baseline)):
        raise InputError(f"{HEADER}: an entry of {suite.id} must have format {least} or later")
    if header.plans is not None and len(header.plans) != tasks:
        raise InputError(f"{HEADER} must have one plan for each of the {tasks} tasks")
    if len(header.data_checksums) != tasks:
        raise InputError(f"{HEADER} must have one data checksum for each of the {tasks} tasks")
    for name, count in (("baseline", len(suite.roles)), ("task", tasks), ("seed", 3)):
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
    if found not in range(1, FORMAT + 1):
        raise InputError(f"{HEADER} has format {found!r:.20}, and this release reads 1 to {FORMAT}")
    header = validated(Header, fields, f"{HEADER}: ")
    if added := sorted(name for name in fields if _SINCE.get(name, 1) > header.format):
        raise InputError(f"{HEADER}: {added[0]!r} needs format {_SINCE[added[0]]}")
    if header.format > 1 and header.date is None:
        raise InputError(f"{HEADER}: 'date' is missing")
    return header


Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], fields: dict[str, object], where: str = "") -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{where}{(*first['loc'], '')[0]!r:.40}: {message}") from None


def _curves(text: str, version: int) -> pd.DataFrame:
    columns = COLUMNS + ADDED_COLUMNS * (version >= 3)
    if text.partition("\n")[0] != ",".join(columns):
        raise InputError(f"{CURVES} must have the columns {', '.join(columns)}")
    try:
        return pd.read_csv(io.StringIO(text), dtype=np.float64)
    except ValueError as error:
        raise InputError(f"{CURVES} is not a table of numbers: {str(error)!r:.120}") from None
