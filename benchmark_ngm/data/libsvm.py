"""Fetching a set of the LIBSVM collection into libsvmdata's folder, and loading it.

libsvmdata's own fetch is not called: it deletes a file placed by hand, takes no lock, cuts
multi-stream archives short and needs several times the matrix's memory. What it has already
saved is used, and pooch downloads the rest.
"""

import shutil
import zlib
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pooch
import requests
from filelock import FileLock
from scipy import sparse

from benchmark_ngm.data.arrays import Data, canonical
from benchmark_ngm.data.cache import cached, stamp_of
from benchmark_ngm.data.catalogue import KNOWN_ROWS, Entry, look_up
from benchmark_ngm.data.svmlight import parse
from benchmark_ngm.errors import InputError, Unavailable

_TIMEOUT = (5, 30)  # Seconds to connect, and between two pieces of the answer.


def is_local(name: str) -> bool:
    entries = look_up(name)
    return all(e.path.is_file() for e in entries) or all(e.saved_by_libsvmdata for e in entries)


def load_libsvm(name: str) -> Data:
    entries = look_up(name)
    paths, key = [entry.path for entry in entries], f"LIBSVM {entries[0].path}"
    if not all(map(Path.is_file, paths)):
        if all(entry.saved_by_libsvmdata for entry in entries):
            saved = [path for entry in entries for path in entry.saved_by_libsvmdata]
            with suppress(InputError):  # Arrays that libsvmdata left half-written are fetched anew.
                return cached(key, stamp_of(saved), lambda: _read_saved(entries))
        try:
            paths[0].parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{paths[0]}.lock"):
                if missing := [entry for entry in entries if not entry.path.is_file()]:
                    data = _fetch(entries, missing)
                    return cached(key, stamp_of(paths), lambda: data)
        except OSError as error:
            raise Unavailable(
                f"Cannot write to {paths[0].parent}: {error}. Set LIBSVMDATA_HOME to a folder "
                "that is writable and has room."
            ) from error
    return cached(key, stamp_of(paths), lambda: _parse(entries, paths))


def _parse(entries: list[Entry], paths: list[Path]) -> Data:
    return _checked(entries, paths, parse(paths, entries[0].width))


def _checked(entries: list[Entry], paths: list[Path], data: Data) -> Data:
    for entry, path, split in zip(entries, paths, (data.train, data.test), strict=False):
        assert split is not None
        expected = (KNOWN_ROWS.get(entry.name, len(split.y)), entry.width)
        if split.X.shape != expected:
            raise InputError(
                f"{path}: has {split.X.shape[0]:,} rows and {split.X.shape[1]:,} features, but "
                f"{entry.name} has {expected[0]:,} and {expected[1]:,}."
            )
    return data


def _read_saved(entries: list[Entry]) -> Data:
    arrays, paths = [], [entry.saved_by_libsvmdata for entry in entries]
    try:
        for X, y in paths:
            arrays += [sparse.load_npz(X) if X.suffix == ".npz" else np.load(X), np.load(y)]
    except (BadZipFile, EOFError, ValueError, zlib.error) as error:
        raise InputError(str(error)) from error
    return _checked(entries, [X for X, _ in paths], canonical(*arrays))


def _fetch(entries: list[Entry], missing: list[Entry]) -> Data:
    """Download beside the folder's files. A file takes its real name only once it has parsed."""
    staging = Path(f"{entries[0].path}.unchecked")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    by_hand = "".join(
        f"\n  download {entry.url}\n  and put it at {entry.path}" for entry in missing
    )
    try:
        for entry in missing:
            download = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT, chunk_size=2**16)
            download(entry.url, str(staging / entry.file), None)
        data = _parse(entries, [staging / e.file if e in missing else e.path for e in entries])
        for entry in missing:
            if not entry.path.exists():  # One put there by hand in the meantime stays.
                (staging / entry.file).rename(entry.path)
        return data
    except requests.RequestException as error:
        raise Unavailable(f"{_cause(error)} On a machine that can reach it,{by_hand}") from error
    except InputError as error:
        raise InputError(
            f"{error}\nThe download was not kept. To do it by hand,{by_hand}"
        ) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.HTTPError):
        return f"The LIBSVM site refused the download ({error})."
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "The download from the LIBSVM site was cut off."
    return f"The LIBSVM site does not answer ({type(error).__name__})."
