"""Laying out a working benchmark from an installed package."""

import shutil
from pathlib import Path

from benchmark_ngm.provenance import PACKAGE

_PATTERNS = (
    "objective.py",
    "test_config.py",
    "config.yml",
    "benchmark_utils/*.py",
    "configs/**/*.yml",
    "datasets/*.py",
    "plots/*.py",
    "solvers/*.py",
)


def lay_out(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files written, and the user's files that differ from ours and were kept."""
    # A wheel carries the files in the package; in a checkout they lie beside it.
    template = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parent
    written, kept = [], []
    for source in sorted(path for pattern in _PATTERNS for path in template.glob(pattern)):
        target = folder / source.relative_to(template)
        if not (target.exists() or target.is_symlink()):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            written.append(target)
        elif not target.is_file() or target.read_bytes() != source.read_bytes():
            kept.append(target)
    return written, kept
