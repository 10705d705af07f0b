"""The objective's dealings with benchopt: its data, its result rows and its cache key."""

import math
import os
from typing import Any

import numpy as np
from benchopt import BaseObjective

from benchmark_ngm import __version__, provenance
from benchmark_ngm.data.arrays import Data, canonical
from benchmark_ngm.errors import as_number
from benchmark_ngm.judge import judge
from benchmark_ngm.plugin.refusals import Checked, refusing
from benchmark_ngm.plugin.stopping import StoppingRule
from benchmark_ngm.threads import LIMITS, thread_count

COUNTERS = ("iteration", "epochs", "passes", "batch_size", "damping")


class LogisticObjective(Checked, BaseObjective):
    nu: Any
    max_epochs: Any
    stopping_criterion = StoppingRule()
    _key: tuple[Any, ...] = ()

    def check_parameters(self) -> None:
        self.epoch_limit = as_number("max_epochs", self.max_epochs)
        self._nu(1)

    def _nu(self, rows: int) -> float:
        if self.nu == "inv_n":
            return 1 / rows
        return as_number("nu", self.nu, alternative=", or inv_n for 1/N")

    def skip(self, unavailable: str | None = None, **data: Any) -> tuple[bool, str | None]:
        return unavailable is not None, unavailable

    def set_data(self, X: Any, y: Any, X_test: Any = None, y_test: Any = None) -> None:
        self.data = data = self._canonical(X, y, X_test, y_test)
        self.penalty = self._nu(len(data.train.y))
        # benchopt's own key sees only the plugins' files and parameters.
        self._key = (
            data.train.checksum,
            data.test.checksum if data.test else None,
            provenance.code_hash(),
            provenance.source_hash(self._benchmark_dir / "benchmark_utils"),
            provenance.library_versions(),
            [os.environ.get(name) for name in LIMITS[:2]],
        )

    def _canonical(self, *arrays: Any) -> Data:
        """Converted once a dataset, although benchopt calls set_data for every run."""
        dataset = self._dataset
        known, source = getattr(dataset, "canonical", None), getattr(dataset, "_source", ())
        same = len(source) > 0 and all(a is b for a, b in zip(arrays, source, strict=True))
        if known is not None and (same or (known.train.X is arrays[0] and not source)):
            return known
        with refusing(str(dataset)):
            data = canonical(*arrays)
        if dataset is not None:
            dataset.canonical, dataset._source = data, arrays
        return data

    def _get_state(self) -> dict[str, Any]:
        # The dataset is here for the cache of single points, whose own key leaves it out.
        return {"_dataset": self._dataset, "_key": self._key}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def get_objective(self) -> dict[str, Any]:
        return {"X": self.data.train.X, "y": self.data.train.y, "nu": self.penalty}

    def get_one_result(self) -> dict[str, Any]:
        return {"theta": np.zeros(self.data.train.X.shape[1])}

    def evaluate_result(self, theta: Any, **reported: Any) -> dict[str, float]:
        given = {name: reported.get(name) for name in COUNTERS}
        counters = {name: math.nan if v is None else float(v) for name, v in given.items()}
        return judge(self.data, self.penalty, theta) | counters

    def __call__(self, result: dict[str, Any]) -> list[dict[str, Any]]:
        # Added here, without the objective_ prefix, so that benchopt does not try to plot them.
        about = {
            "results_format": provenance.RESULTS_FORMAT,
            "nu": self.penalty,
            "data_checksum": self.data.train.checksum,
            "test_checksum": self.data.test.checksum if self.data.test else None,
            "project_version": __version__,
            "project_commit": provenance.commit(),
            "code_hash": provenance.code_hash(),
            "library_versions": provenance.library_versions(),
            "threads": thread_count(),
            "stop_reason": result.get("stop_reason"),
        }
        return [row | about for row in super().__call__(result)]
