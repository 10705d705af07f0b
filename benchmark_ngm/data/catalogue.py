"""The binary sets of the LIBSVM collection: libsvmdata's catalogue, with its mistakes mended."""

import difflib
import os
from dataclasses import dataclass
from pathlib import Path

from libsvmdata import libsvm

from benchmark_ngm.errors import InputError

_THEIRS = {entry.dataset_name: entry for entry in libsvm.DATASETS}

# libsvmdata 0.5 lacks kdd, names files that the site has replaced, and serves w1a for w3a to w6a.
_MENDED = {
    "kdd": ("kddb-raw-libsvm.bz2", 1_163_024),
    "kdd_test": ("kddb-raw-libsvm.t.bz2", 1_163_024),
    "SUSY": ("SUSY.xz", 18),
    "HIGGS": ("HIGGS.xz", 28),
    **{f"w{k}a": (f"w{k}a", 300) for k in range(3, 7)},
    **{f"w{k}a_test": (f"w{k}a.t", 300) for k in range(3, 7)},
}
_FILES = {
    name: (entry.dataset_file, entry.n_features)
    for name, entry in _THEIRS.items()
    if entry.task_name == "binary"
} | _MENDED

_TRAIN_ROWS = {
    "news20.binary": 19_996, "rcv1.binary": 20_242, "SUSY": 5_000_000, "kdd": 19_264_097,
    "HIGGS": 11_000_000, "a1a": 1_605, "a9a": 32_561, "australian": 690, "breast-cancer": 683,
    "colon-cancer": 62, "covtype.binary": 581_012, "heart_scale": 270, "ijcnn1": 49_990,
    "real-sim": 72_309, "svmguide1": 3_089, "w1a": 2_477, "w2a": 3_470, "w3a": 4_912,
    "w4a": 7_366, "w5a": 9_888, "w6a": 17_188, "w7a": 24_692, "w8a": 49_749,
}  # fmt: skip
_TEST_ROWS = {"rcv1.binary": 677_399, "kdd": 748_401, "a9a": 16_281, "w8a": 14_951}
KNOWN_ROWS = _TRAIN_ROWS | {f"{name}_test": rows for name, rows in _TEST_ROWS.items()}

NAMES = tuple(name for name in sorted(_FILES) if not name.endswith("_test"))


@dataclass(frozen=True)
class Entry:
    """One file of the collection."""

    name: str
    file: str
    width: int

    @property
    def url(self) -> str:
        site = os.environ.get("NGM_LIBSVM_URL") or libsvm.LIBSVM_BASE_URL
        return f"{site.rstrip('/')}/binary/{self.file}"

    @property
    def path(self) -> Path:
        return Path(libsvm.LIBSVM_DATA_HOME) / self.file

    @property
    def saved_by_libsvmdata(self) -> list[Path]:
        """The X and y that libsvmdata has left in its folder, where they can be trusted."""
        folder = self.path.parent
        found = [folder / f"{self.name}_{end}" for end in ("X.npz", "X.npy", "y.npy")]
        found = [path for path in found if path.is_file()]
        return found if len(found) == 2 and self.name not in _MENDED else []


def look_up(name: object) -> list[Entry]:
    """The training file, then the test file if there is one."""
    name = str(name)
    if name in _FILES:
        return [Entry(key, *_FILES[key]) for key in (name, f"{name}_test") if key in _FILES]
    if name in _THEIRS:
        task = {"multiclass": "multi-class", "multilabel": "multi-label"}.get(
            _THEIRS[name].task_name, "regression"
        )
        raise InputError(f"{name} is a {task} dataset, and this benchmark needs two classes.")
    lowered = {valid.lower(): valid for valid in NAMES}
    near = difflib.get_close_matches(name.lower(), lowered, n=3, cutoff=0.4)
    hint = f"The nearest names are: {', '.join(map(lowered.__getitem__, near))}."
    raise InputError(
        f"{name!r} is not in the LIBSVM catalogue. "
        + (hint if near else f"Choose from: {', '.join(NAMES)}.")
    )
