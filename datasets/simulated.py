from benchmark_ngm.data.arrays import Data
from benchmark_ngm.data.simulated import SHAPES, load_simulated, row_count
from benchmark_ngm.plugin.dataset import LoadedDataset


class Dataset(LoadedDataset):
    """Synthetic data, with the size and character of the paper's four datasets."""

    name = "Simulated"
    parameters = {"shape": ["small"], "fraction": [1.0]}
    choices = {"shape": list(SHAPES)}

    def check_parameters(self) -> None:
        row_count(self.shape, self.fraction)

    def load(self) -> Data:
        return load_simulated(self.shape, self.fraction)
