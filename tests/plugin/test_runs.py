"""The plugins, through `benchopt run`."""

import math
import shutil

import numpy as np
import pytest
from common import benchopt_run, command, options, sklearn_optimum
from forked import forked_command

from benchmark_ngm.data.bundled import load_bundled

OURS = ("ARNGM-NumPy", "GGN-SCORE", "STORM", "SGD", "L-BFGS")
COLUMNS = "value grad_norm gap iteration epochs passes test_loss test_error batch_size damping"
SOLVER = """
import numpy as np
from benchmark_ngm.plugin import Iterate, MethodSolver

class Solver(MethodSolver):
    name = "Odd"
    parameters = {"kind": ["flat", "nan", "finite", "raises"]}

    def iterates(self, problem, rng):
        for k in range(3 if self.kind == "finite" else 10**9):
            theta = -0.1 * problem.batch().evaluate(problem.zeros()).grad
            assert self.kind != "raises" or k < 4
            yield Iterate(theta * (np.nan if self.kind == "nan" and k == 4 else 1))
"""
DATASET = """
import numpy as np
from benchopt import BaseDataset
from scipy import sparse

class Dataset(BaseDataset):
    name = "Mine"

    def get_data(self):
        X = sparse.csc_array(np.float32([[1, 0], [2, 1], [0, 1], [0, 3]]))
        y = ["spam", "spam", "ham", "ham"]
        return dict(X=X, y=y, X_test=[[1, 0], [0, 1], [5, 0]], y_test=["spam", "ham", "ham"])
"""


def runs(results, solver):
    rows = results[results.solver_name.str.startswith(solver)]
    return [run for _, run in rows.groupby(["solver_name", "dataset_name", "idx_rep"])]


@pytest.fixture(scope="module")
def ours(make_clone):
    words = ("-d", "Bundled[dataset=digits]", "-o", "*[max_epochs=30]", "-r", 2)
    results, process = benchopt_run(make_clone(), *words, *options("-s", *OURS))
    assert results.solver_name.nunique() == len(OURS), process.stdout
    return results


def test_results_hold_the_metrics_and_what_repeats_them(ours):
    metrics = {name.removeprefix("objective_") for name in ours if name.startswith("objective_")}
    assert metrics >= set(COLUMNS.split())
    np.testing.assert_allclose(ours.objective_gap, ours.objective_grad_norm**2 / 0.02)
    assert (ours.objective_passes >= ours.objective_epochs).all()
    assert set(ours.data_checksum) == {load_bundled("digits").train.checksum}
    assert ours.library_versions.str.contains(f"numpy {np.__version__}").all()
    for column in ("project_version", "project_commit", "threads", "stop_reason", "solver_hash"):
        assert ours[column].notna().all()


def test_runs_stop_at_the_optimum_or_the_budget(ours):
    optimum = sklearn_optimum(load_bundled("digits"), 0.01)
    for run in runs(ours, "ARNGM"):
        assert set(run.stop_reason) == {"converged"}
        assert list(run.objective_grad_norm <= 1e-12) == [False] * (len(run) - 1) + [True]
        assert run.objective_value.iloc[-1] == pytest.approx(optimum, abs=1e-14)
    for run in runs(ours, "GGN") + runs(ours, "SGD"):
        assert set(run.stop_reason) == {"max_epochs"}
        assert run.objective_epochs.iloc[-1] == 30


def test_points_are_the_first_iterations_then_every_tenth_more(ours):
    for run in runs(ours, "GGN") + runs(ours, "SGD"):
        assert run.objective_value.iloc[0] == pytest.approx(math.log(2))
        assert list(run.objective_iteration[:21]) == list(range(21))
        epochs = run.objective_epochs.to_numpy()[20:-1]
        due = np.maximum(1.1 * epochs[:-1], epochs[:-1] + 0.1)
        assert ((epochs[1:] >= due - 1e-8) & (epochs[1:] < due + 0.3)).all()


def test_repetitions_differ(ours):
    first, second = runs(ours, "SGD")
    assert first.objective_value.iloc[1] != second.objective_value.iloc[1]


def test_contributed_plugins_get_the_rules(clone):
    (clone / "solvers" / "odd.py").write_text(SOLVER)
    (clone / "datasets" / "mine.py").write_text(DATASET)
    results, _ = benchopt_run(clone, "-d", "Mine", "-s", "Odd", "-s", "ARNGM-NumPy")
    last = results.groupby("solver_name").tail(1).set_index("solver_name")
    for kind, end in {
        "flat": ("max_epochs", 100),
        "nan": ("diverged", 5),
        "finite": ("finished", 3),
    }.items():
        assert tuple(last.loc[f"Odd[kind={kind}]", ["stop_reason", "objective_epochs"]]) == end
    assert runs(results, "ARNGM")[0].objective_test_error.iloc[-1] == pytest.approx(1 / 3)


def test_a_timeout_is_recorded(clone):
    words = ("-d", "Bundled", "-o", "*[max_epochs=1e9]", "-s", "SGD", "--timeout", 1)
    assert set(benchopt_run(clone, *words, "-n", 9999)[0].stop_reason) == {"timeout"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("-o", "*[nu=0]"), "Give a number > 0, or inv_n"),
        (("-o", "*[loss=hinge]"), "logistic, softmax, squared"),
        (("-o", "*[penalty=pseudo_huber,mu=0]"), "mu=0"),
        (("-s", "ARNGM-NumPy[schedule=fast]"), "adaptive, exponential, linear, local"),
        (("-d", "File[path='no such.svm']"), "no such.svm: no such file"),
    ],
)
def test_bad_input_gets_its_cause_without_a_traceback(clone, words, message):
    _, process = benchopt_run(clone, *words, "-d", "Bundled", "-s", "L-BFGS")
    assert process.returncode != 0
    assert message in process.stdout
    assert "Traceback" not in process.stdout


def test_what_is_out_of_reach_skips_and_the_rest_runs(clone):
    words = options("-s", "ARNGM-Torch-CUDA[device=[cuda,cpu]]", "L-BFGS")
    results, process = benchopt_run(clone, *words, env={"CUDA_VISIBLE_DEVICES": ""})
    assert results is not None, process.stdout
    assert {name.partition("[")[0] for name in results.dataset_name} == {"Bundled", "Simulated"}
    assert set(results.p_solver_device.dropna()) == {"cpu"}
    assert all(run.stop_reason.iloc[-1] == "converged" for run in runs(results, "ARNGM"))
    for reason in ("no path was given", "and put it at", "ask for the CPU with device=cpu"):
        assert reason in process.stdout
    assert process.stdout.count("do not suit loss=logistic") >= 2


@pytest.mark.parametrize("nu", [0.01, "inv_n"])
def test_every_peer_reaches_the_optimum(clone, nu):
    from benchmark_ngm.data.svmlight import load_file

    rng, path = np.random.default_rng(0), clone / "sparse.svm"
    # The first label is the smaller one, which flips LIBLINEAR's sign.
    rows = [f"{k % 2} {1 + k % 7}:{k % 2 + rng.normal():.3f} 9:0.5\n" for k in range(140)]
    path.write_text("".join(rows))
    words = options("-s", "sklearn", "LIBLINEAR", "Cyanure") + options("-d", f"File[path='{path}']")
    results, _ = benchopt_run(clone, *words, "-o", f"*[nu={nu}]")
    optimum = sklearn_optimum(load_file(path), 0.01 if nu == 0.01 else 1 / 140)
    best = results.groupby("solver_name").objective_value.min()
    assert len([name for name in best.index if "newton-cd" not in name]) == 10
    np.testing.assert_allclose(best, optimum, rtol=0, atol=1e-12)
    assert results.objective_passes.isna().all()


def test_a_peers_curve_follows_from_its_seed_and_not_from_what_ran_before(make_clone):
    def curves(nu):
        shuffling = ("LIBLINEAR[solver=dual]", "sklearn[solver=saga]", "Cyanure[solver=miso]")
        words = options("-s", *shuffling) + options("-d", "Bundled[dataset=digits]")
        results, _ = benchopt_run(make_clone(), *words, "-o", f"*[nu={nu}]", "-r", "2", "-n", "2")
        results = results[results.p_obj_nu.astype(float) == 0.01]
        return results.pivot(
            index=["solver_name", "stop_val"], columns="idx_rep", values="objective_value"
        )

    alone, after_another_task = curves("0.01"), curves("[0.1,0.01]")
    np.testing.assert_allclose(alone, after_another_task, rtol=1e-12)
    seeds_differ = (alone[0] - alone[1]).abs().groupby("solver_name").max() > 1e-9
    assert seeds_differ.tolist() == [True] * 3


def test_peers_that_are_missing_or_unsuited_skip(clone):
    plugin = clone / "solvers" / "cyanure.py"
    plugin.write_text(plugin.read_text().replace('needs = ("cyanure"', 'needs = ("not_here"'))
    words = options("-s", "Cyanure[solver=miso]", "sklearn[solver=newton-cholesky]", "L-BFGS")
    results, process = benchopt_run(clone, *words, "-d", "Simulated[shape=rcv1,fraction=0.01]")
    assert set(results.solver_name) == {"L-BFGS[memory=10]"}
    assert "not_here is not installed. Run: pip install" in process.stdout
    assert "past 4,096 on 47,236 columns" in process.stdout


def test_the_quickstart_opens_on_our_plot(clone):
    words = ("benchopt", "run", ".", "--config", "configs/quickstart.yml", "--no-display")
    assert forked_command(*words, cwd=clone).returncode == 0
    page = max((clone / "outputs").glob("*.html"), key=lambda path: path.stat().st_size)
    for text in ("Suboptimality by epochs", "ARNGM exponential", "y_low"):
        assert text in page.read_text(encoding="utf-8")


def test_the_library_imports_without_benchopt_or_torch(clone):
    (clone / "probe.py").write_text(
        "import sys\n"
        "import benchmark_ngm.solving.arngm, benchmark_ngm.backends.cpu, benchmark_ngm.judge\n"
        "import benchmark_ngm.data.simulated, benchmark_ngm.data.svmlight, benchmark_ngm.bench\n"
        "from benchmark_ngm import LogisticRegression, Loss, minimize\n"
        "assert not {'benchopt', 'torch', 'pydantic'} & set(sys.modules)\n"
    )
    process = command("probe", cwd=clone)
    assert process.returncode == 0, process.stdout


def test_benchopt_can_publish_our_results(clone):
    """With a stand-in for the GitHub client, which would need an account."""
    _, process = benchopt_run(clone, "-d", "Bundled", "-s", "ARNGM-NumPy")
    (clone / "outputs").mkdir(exist_ok=True)
    (clone / "github.py").write_text(
        "from pathlib import Path\nfrom unittest.mock import MagicMock\n"
        "Github, GithubException = MagicMock(), KeyError\n"
        "fork = Github().get_repo().create_fork()\nfork.get_contents.side_effect = KeyError\n"
        "fork.create_file = lambda path, _, content, branch: Path(Path(path).name).write_bytes("
        "content if isinstance(content, bytes) else content.encode())\n"
    )
    shutil.copy(process.output, clone / "outputs")
    published = command("benchopt", "publish", ".", "-t", "none", cwd=clone)
    assert published.returncode == 0, published.stdout
    assert (clone / process.output.name).read_bytes() == process.output.read_bytes()
