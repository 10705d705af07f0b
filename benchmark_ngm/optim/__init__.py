"""ARNGM tuned as a `torch.optim.Optimizer`, for a training loop of your own."""

from benchmark_ngm.optim.optimizer import ARNGM

__all__ = ["ARNGM"]
