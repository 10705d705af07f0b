"""Peak memory of one piece of work. Linux only."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def _with_peak(work: Callable[..., T], *arguments: Any) -> tuple[T, int]:
    result = work(*arguments)
    # getrusage would report the parent's peak, which a new process inherits.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return result, 1024 * int(kilobytes)


def in_new_process(work: Callable[..., T], *arguments: Any) -> tuple[T, int]:
    """The result, and the peak resident bytes: interpreter, libraries and mapped data included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()
