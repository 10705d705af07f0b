"""The large sets of the headline, each in the type and the form in which users fit it."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder

from benchmark_ngm.bench.embeddings import embeddings
from benchmark_ngm.data.cache import cache_folder
from benchmark_ngm.data.svmlight import load_file

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.
_TOPS = (0, 2, 3)  # T-shirts, pullovers and dresses.
Arrays = tuple[Any, Any]


def _fashion(rows: int, _: Path | None = None) -> Arrays:
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), with its pixels from 0 to 1."""
    images, labels = (
        np.frombuffer(
            gzip.decompress((FASHION_MNIST / f"train-{name}-ubyte.gz").read_bytes()), "u1"
        )
        for name in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 784)[:rows].astype(np.float32) / 255, labels[8:][:rows]


def _embed(model_name: str, side: int, rows: int) -> Arrays:
    """A pretrained model's pooled output for each image, which is first resized to `side`."""
    import torch
    from transformers import AutoModel

    model, (pixels, labels), parts = AutoModel.from_pretrained(model_name), _fashion(rows), []
    for batch in torch.from_numpy(pixels).reshape(-1, 1, 28, 28).split(100):
        images = torch.nn.functional.interpolate(batch, side, mode="bilinear").expand(-1, 3, -1, -1)
        with torch.inference_mode():
            parts.append(model((images - 0.45) / 0.225).pooler_output.flatten(1).numpy())
    return np.concatenate(parts), labels


def _embedded(model_name: str, side: int, rows: int, _: Path) -> Arrays:
    memory = joblib.Memory(cache_folder() / "embeddings", verbose=0)
    return memory.cache(_embed)(model_name, side, rows)


def _two_classes(load: Callable[[Path], Arrays], folder: Path) -> Arrays:
    X, labels = load(folder)
    return X, np.isin(labels, _TOPS)


def _text(name: str, weighted: bool, folder: Path) -> Arrays:
    train = load_file(folder / name).train
    X = train.X.copy()
    return TfidfTransformer().fit_transform(X) if weighted else X, train.y


def _flights(folder: Path) -> Arrays:
    table = pd.read_csv(folder / "flights.csv.xz")
    late = table.pop("late").to_numpy()
    return OneHotEncoder().fit_transform(table), late


_DINO = partial(_embedded, "facebook/dinov2-small", 42, 20_000)
_RESNET = partial(_embedded, "microsoft/resnet-50", 32, 10_000)
#: Each takes the folder of the real files.
DENSE: dict[str, Callable[[Path], Arrays]] = {
    "fashion": partial(_fashion, 20_000),
    "fashion-2": partial(_two_classes, partial(_fashion, 20_000)),
    "dinov2": _DINO,
    "dinov2-2": partial(_two_classes, _DINO),
    "resnet": _RESNET,
    "synthetic-100": lambda _: embeddings(20_000, 384, 100),
}
SPARSE: dict[str, Callable[[Path], Arrays]] = {
    "imdb": partial(_text, "imdb.counts.bz2", True),
    "flights": _flights,
    "news20": partial(_text, "news20.bz2", False),
}
