from benchmark_ngm.data.arrays import Data
from benchmark_ngm.data.cache import cached
from benchmark_ngm.data.simulated import SHAPES, row_count, simulate
from benchmark_ngm.plugin.dataset import LoadedDataset


class Dataset(LoadedDataset):
    """Synthetic data, with the size and character of the paper's four datasets."""

    name = "Simulated"
    parameters = {"shape": ["small"], "fraction": [1.0]}
    choices = {"shape": list(SHAPES)}

    def check_parameters(self) -> None:
        self.rows = row_count(self.shape, self.fraction)

    def load(self) -> Data:
        name = f"Simulated {self.shape} {self.rows}"
        return cached(name, "", lambda: simulate(self.shape, self.fraction))
