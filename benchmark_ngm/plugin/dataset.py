"""The base of this project's datasets."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import click
from benchopt import BaseDataset

from benchmark_ngm.data.arrays import Data
from benchmark_ngm.errors import Unavailable
from benchmark_ngm.plugin.refusals import Checked, refusing


class LoadedDataset(Checked, BaseDataset):
    #: The losses under which it is skipped, whatever its parameters.
    unsuited_losses: tuple[str, ...] = ()

    @abstractmethod
    def load(self) -> Data: ...

    def prepare(self) -> None:
        """Fetch and parse ahead of a run. Unlike a run, this fails on data that is out of reach."""
        self.load()

    def get_data(self) -> dict[str, Any]:
        with refusing(self.name):
            try:
                data = self.load()
            except Unavailable as error:
                # Raising would end the whole run, and lose the other datasets' results.
                return {"X": None, "y": None, "unavailable": str(error)}
        for note in data.notes:
            click.echo(f"Warning: {self}: {note}", err=True)
        # The objective takes the classes, source and notes from here, and needs no second checksum.
        self.canonical = replace(data, source=data.source or str(self))
        test = {"X_test": data.test.X, "y_test": data.test.y} if data.test else {}
        return {"X": data.train.X, "y": data.train.y, **test}
