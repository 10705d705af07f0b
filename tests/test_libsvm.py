"""The real download code, against a server on the loopback address."""

import bz2
import lzma
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from libsvmdata import libsvm
from scipy import sparse
from support import benchopt_run, command

from benchmark_ngm.data import catalogue
from benchmark_ngm.data.libsvm import load_libsvm
from benchmark_ngm.errors import InputError, Unavailable

ROWS = b"1 1:0.5 2:1\n-1 2:-1\n" * 135  # As many as heart_scale has.


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(name := self.path.removeprefix("/binary/"))
        if (body := self.server.files.get(name)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.withheld = {"heart_scale": ROWS}, [], 0
        server.folder = tmp_path / "libsvm"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("NGM_LIBSVM_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LIBSVMDATA_HOME", str(tmp_path))
        monkeypatch.setattr(libsvm, "LIBSVM_DATA_HOME", server.folder)
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "files", "width"),
    [
        ("news20.binary", ["news20.binary.bz2"], 1_355_191),
        ("rcv1.binary", ["rcv1_train.binary.bz2", "rcv1_test.binary.bz2"], 47_236),
        ("SUSY", ["SUSY.xz"], 18),
        ("HIGGS", ["HIGGS.xz"], 28),
        ("kdd", ["kddb-raw-libsvm.bz2", "kddb-raw-libsvm.t.bz2"], 1_163_024),
        *((f"w{k}a", [f"w{k}a", f"w{k}a.t"], 300) for k in range(3, 7)),
    ],
)
def test_each_set_is_fetched_once_from_its_own_files(site, monkeypatch, capsys, name, files, width):
    for key in (name, f"{name}_test"):
        monkeypatch.setitem(catalogue.KNOWN_ROWS, key, 270)
    packed = {"bz2": bz2.compress(ROWS), "xz": lzma.compress(ROWS)}
    site.files = {file: packed.get(file.rpartition(".")[2], ROWS) for file in files}
    for _ in range(2):
        data = load_libsvm(name)
        assert data.train.X.shape == (270, width)
        assert (data.test is not None) == (len(files) == 2)
    assert site.asked == files
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "withheld", "cause"),
    [
        (None, 0, "404"),
        (ROWS, 100, "cut off"),
        (b"<!doctype html><p>Sign in</p>", 0, "not LIBSVM format"),
        (ROWS[:200], 0, "has 20 rows .* heart_scale has 270"),
    ],
)
def test_a_bad_download_leaves_nothing(site, body, withheld, cause):
    site.files, site.withheld = {"heart_scale": body}, withheld
    with pytest.raises(InputError, match=cause):
        load_libsvm("heart_scale")
    assert {path.suffix for path in site.folder.iterdir()} <= {".lock"}
    site.files, site.withheld = {"heart_scale": ROWS}, 0
    assert len(load_libsvm("heart_scale").train.y) == 270


def test_offline_a_file_put_by_hand_is_used_and_never_deleted(site):
    site.shutdown()
    site.server_close()
    path = site.folder / "heart_scale"
    with pytest.raises(Unavailable) as caught:
        load_libsvm("heart_scale")
    assert f"/binary/heart_scale\n  and put it at {path}" in str(caught.value)
    path.write_bytes(b"wrong")
    with pytest.raises(InputError, match="not LIBSVM format"):
        load_libsvm("heart_scale")
    assert path.read_bytes() == b"wrong"
    path.write_bytes(ROWS)
    assert load_libsvm("heart_scale").train.X.shape == (270, 13)
    assert path.read_bytes() == ROWS


def test_arrays_saved_by_libsvmdata_are_used_unless_damaged(site):
    site.folder.mkdir()
    sparse.save_npz(site.folder / "heart_scale_X.npz", sparse.eye(270, 13, format="csc"))
    np.save(site.folder / "heart_scale_y.npy", np.arange(270) % 2)
    assert (load_libsvm("heart_scale").train.X.nnz, site.asked) == (13, [])
    (site.folder / "heart_scale_X.npz").write_bytes(b"PK\x03\x04 half")
    assert (load_libsvm("heart_scale").train.X.nnz, site.asked) == (405, ["heart_scale"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rcv1", "nearest names are: rcv1.binary"),
        ("susy", "nearest names are: SUSY"),
        ("mnist", "multi-class"),
        ("housing", "regression"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        load_libsvm(name)


def test_two_processes_prepare_one_download_and_it_is_renewed_when_gone(site, clone):
    def prepare(_=None):
        return command("benchopt", "prepare", ".", "-d", "LIBSVM[dataset=heart_scale]", cwd=clone)

    with ThreadPoolExecutor(2) as pool:
        assert [process.returncode for process in pool.map(prepare, range(2))] == [0, 0]
    assert site.asked == ["heart_scale"]
    assert (site.folder / "heart_scale").read_bytes() == ROWS
    (site.folder / "heart_scale").unlink()
    assert prepare().returncode == 0
    results, _ = benchopt_run(clone, "-d", "LIBSVM[dataset=heart_scale]", "-s", "ARNGM-NumPy")
    assert results.stop_reason.iloc[-1] == "converged"
    assert site.asked == ["heart_scale"] * 2
