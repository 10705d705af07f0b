from benchmark_ngm.data.arrays import Data
from benchmark_ngm.data.bundled import NAMES, load_bundled
from benchmark_ngm.plugin.dataset import LoadedDataset


class Dataset(LoadedDataset):
    """Real data that ships with scikit-learn, for use offline."""

    name = "Bundled"
    parameters = {"dataset": ["breast_cancer"]}
    choices = {"dataset": NAMES}

    def load(self) -> Data:
        return load_bundled(self.dataset)
