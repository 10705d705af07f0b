"""The Torch back end: the data, and every vector as long as its rows or columns, on one device."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from benchmark_ngm.backends import Indices, cholesky_margin
from benchmark_ngm.backends.torch_csr import DeviceCsr
from benchmark_ngm.errors import Unavailable
from benchmark_ngm.threads import thread_count

_DENSE_ENTRIES = 2**25  # Of a temporary made from dense rows.


def require_device(device: str, X: Any, dtype: str) -> str:
    """The device's name. One that is absent, or too small for X, is refused with what to do."""
    if device != "cuda":
        return "cpu"
    if not torch.cuda.is_available():
        raise Unavailable(
            "Torch sees no CUDA device. Use a machine with a GPU and a CUDA build of Torch, "
            "or ask for the CPU with device=cpu."
        )
    torch.cuda.empty_cache()
    needed, free = memory_needed(X, dtype), torch.cuda.mem_get_info()[0]
    if needed > free:
        raise Unavailable(
            f"This data needs about {needed / 1e9:.3g} GB on the GPU, which has "
            f"{free / 1e9:.3g} GB free. Use dtype=float32, a larger card, or ARNGM-NumPy."
        )
    return torch.cuda.get_device_name()


def memory_needed(X: Any, dtype: str) -> int:
    """Bytes: the data, a batch that may be nearly as large, their transposes, and the vectors."""
    size = np.dtype(dtype).itemsize
    entry = 3 * (size + X.indices.itemsize) + 24 if sparse.issparse(X) else 2 * size
    return int(entry * X.size + 24 * size * sum(X.shape))


class TorchBackend:
    """Copies X and y to the device. Nothing else is computed before a method asks for it."""

    def __init__(self, X: Any, y: NDArray[np.float64], device: str, dtype: str) -> None:
        require_device(device, X, dtype)
        torch.set_num_threads(thread_count())
        self.device, self.dtype = torch.device(device), getattr(torch, dtype)
        self.n_samples, self.n_features = X.shape
        self.nnz, self.is_sparse = int(X.size), bool(sparse.issparse(X))
        self.eps = torch.finfo(self.dtype).eps
        self.asynchronous = device == "cuda"
        self._y = self.send(y)
        self._X: Any = (
            tuple(map(self.send, (X.indptr, X.indices, X.data))) if self.is_sparse else self.send(X)
        )
        self._host_indptr = X.indptr if self.is_sparse else None
        self.synchronize()

    def take(self, indices: Indices | None) -> "TorchRows":
        # A new wrapper each time: a transpose built in one run must not serve the next.
        X = self._X
        if self.is_sparse:
            X = DeviceCsr(X[0], X[1], X[2], self.n_features, self._host_indptr)
        if indices is None:
            return TorchRows(self, X, self._y)
        rows = self.send(indices)
        return TorchRows(self, X.take(indices) if self.is_sparse else X[rows], self._y[rows])

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=self.dtype, device=self.device)

    def send(self, array: NDArray[Any]) -> Tensor:
        with warnings.catch_warnings():  # Mapped data is read-only, and is only read.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            tensor = torch.from_numpy(array)
        dtype = self.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.to(self.device, dtype, non_blocking=True)

    @staticmethod
    def to_numpy(array: Tensor) -> NDArray[np.float64]:
        return array.cpu().numpy().astype(np.float64, copy=False)

    def fetch(self, *scalars: Tensor) -> list[float]:
        return torch.stack([scalar.double() for scalar in scalars]).tolist()

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.dot(a, b)

    def mix(self, a: NDArray[np.float64], basis: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        step = self.send(a) @ basis
        return step, start + step

    # These two are in float64 whatever the dtype: the host solves a nearly singular system.
    def inner(self, basis: Tensor, last: Tensor, v: Tensor) -> NDArray[np.float64]:
        v = v.double()
        return self.to_numpy(torch.cat((basis.double() @ v, last.double()[None] @ v)))

    def project(self, basis: Tensor, weights: Tensor, v: Tensor) -> NDArray[np.float64]:
        basis = basis.double()
        return self.to_numpy(torch.column_stack(((basis * weights) @ basis.T, basis @ v.double())))

    def loss_at_margins(self, z: Tensor) -> tuple[Tensor, Tensor]:
        return _loss(z, self._y), _residuals(z, self._y)

    def curvatures(self, residuals: Tensor, scale: float) -> Tensor:
        p = residuals.abs()
        return (1 - p).mul_(p).mul_(scale)

    def cg_advance(self, alpha: Tensor, p: Tensor, ap: Tensor, x: Tensor, r: Tensor) -> Tensor:
        x.addcmul_(p, alpha)
        r.addcmul_(ap, alpha, value=-1)
        return torch.dot(r, r)

    def cg_turn(self, beta: Tensor, z: Tensor, p: Tensor) -> None:
        p.mul_(beta).add_(z)

    def factor(self, matrix: Tensor, shift: float) -> Callable[[Tensor], Tensor]:
        shifted = matrix.to(torch.float64, copy=True)
        # A float32 matrix is factored in float64, so only its own rounding needs a margin.
        margin = max(cholesky_margin(len(matrix), torch.finfo(torch.float64).eps), 8 * self.eps)
        shifted.diagonal().mul_(1 + margin).add_(shift)
        lower, failed = torch.linalg.cholesky_ex(shifted)  # Unlike cholesky, it does not wait.
        lower = lower.masked_fill(failed != 0, torch.nan)

        def solve(v: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(lower, v.double()[:, None], upper=False)
            return torch.linalg.solve_triangular(lower.T, half, upper=True)[:, 0].to(self.dtype)

        return solve

    def warm_up(self) -> None:
        """Create the handles of cuBLAS, cuSPARSE and cuSOLVER, and load each pass's kernels."""
        rows, v, w = self.take(np.arange(2)), self.zeros(self.n_features), self.zeros(2)
        loss, g, r = rows.gradient(v, 1.0, 1.0)
        self.cg_advance(loss, g, rows.product(w, v, 1.0), v, rows.diagonal(w))
        self.cg_turn(loss, g, v)
        rows.gram(w, np.arange(1))
        rows.add_rows(self.factor(rows.row_gram(), 1.0)(r), v)
        self.inner(v[None], *self.mix(np.ones(1), v[None], v))
        self.project(v[None], v, v)
        self.fetch(*rows.losses(v), self.loss_at_margins(self._y)[0])


def _loss(z: Tensor, y: Tensor) -> Tensor:
    return -torch.nn.functional.logsigmoid(y * z).sum(dtype=torch.float64)


def _residuals(z: Tensor, y: Tensor) -> Tensor:
    return -y * torch.sigmoid(-y * z)


class TorchRows:
    """Rows gathered on the device. See `backends.Rows` for what each pass returns."""

    def __init__(self, backend: TorchBackend, X: Any, y: Tensor) -> None:
        self._backend, self._X, self._y = backend, X, y

    def gradient(self, theta: Tensor, scale: float, shift: float) -> tuple[Tensor, Tensor, Tensor]:
        z = self._X @ theta
        r = _residuals(z, self._y)
        return _loss(z, self._y), self.transposed(r, scale, shift, theta), r

    def residuals(self, theta: Tensor) -> Tensor:
        return _residuals(self._X @ theta, self._y)

    def losses(self, *thetas: Tensor) -> list[Tensor]:
        return [_loss(self._X @ theta, self._y) for theta in thetas]

    def product(self, weights: Tensor, v: Tensor, shift: float) -> Tensor:
        return self.transposed(weights * (self._X @ v), 1.0, shift, v)

    def margins(self, v: Tensor) -> Tensor:
        return self._X @ v

    def transposed(self, coefficients: Tensor, scale: float, shift: float, v: Tensor) -> Tensor:
        return (self._X.T @ coefficients).mul_(scale).add_(v, alpha=shift)

    def add_rows(self, coefficients: Tensor, out: Tensor) -> None:
        out += self._X.T @ coefficients

    def _dense_blocks(self, weights: Tensor) -> Any:
        rows = max(1, _DENSE_ENTRIES // self._X.shape[1])
        return zip(self._X.split(rows), weights.split(rows), strict=True)

    def diagonal(self, weights: Tensor) -> Any:
        if self._backend.is_sparse:
            return self._X.T.with_values(self._X.T.values.square()) @ weights
        return sum(w @ block.square() for block, w in self._dense_blocks(weights))

    def gram(self, weights: Tensor, columns: Indices | None) -> Any:
        if self._backend.is_sparse:
            return (self._X if columns is None else self._X.keep_columns(columns)).gram(weights)
        kept = slice(None) if columns is None else self._backend.send(columns)
        blocks = ((block[:, kept], w) for block, w in self._dense_blocks(weights))
        return sum((block.T * w) @ block for block, w in blocks)

    def row_gram(self) -> Tensor:
        return self._X.T.gram(None) if self._backend.is_sparse else self._X @ self._X.T
