from pathlib import Path

from benchmark_ngm.data.arrays import Data
from benchmark_ngm.data.svmlight import load_file
from benchmark_ngm.errors import InputError, Unavailable
from benchmark_ngm.plugin.dataset import LoadedDataset


class Dataset(LoadedDataset):
    """Your own files in LIBSVM format: plain text, .bz2, .gz or .xz."""

    name = "File"
    parameters = {"path": [None], "test_path": [None]}

    def check_parameters(self) -> None:
        if self.path is None and self.test_path is not None:
            raise InputError("test_path needs a path to the training file too.")

    def prepare(self) -> None:
        if self.path is not None:
            self.load()

    def load(self) -> Data:
        if self.path is None:
            raise Unavailable("no path was given. Use: -d \"File[path='train.svm']\"")
        return load_file(*(Path(str(p)) for p in (self.path, self.test_path) if p is not None))
