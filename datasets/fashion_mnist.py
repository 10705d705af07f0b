from benchmark_ngm.data.arrays import Data
from benchmark_ngm.data.fashion_mnist import load_fashion_mnist
from benchmark_ngm.plugin.dataset import LoadedDataset
from benchmark_ngm.plugin.paths import existing, meant


class Dataset(LoadedDataset):
    """Zalando's 70,000 images of clothes, in ten classes. `path` is a folder of its four files."""

    name = "FashionMNIST"
    parameters = {"path": [None]}
    unsuited_losses = ("logistic",)

    def load(self) -> Data:
        path = self.given("path")["path"]
        return load_fashion_mnist(None if path is None else existing(meant(str(path))))
