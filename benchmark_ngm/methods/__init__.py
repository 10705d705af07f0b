"""The methods. Each is a generator of iterates from θ = 0; its caller decides when to stop."""

import math
from dataclasses import dataclass

from benchmark_ngm.backends import Array


@dataclass(frozen=True)
class Iterate:
    """θ after `steps` more iterations. A method may overwrite `theta` once it is resumed."""

    theta: Array
    batch_size: float = math.nan
    damping: float = math.nan
    steps: int = 1
