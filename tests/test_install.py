"""Outside the checkout, in a new environment."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT, cli, command


def test_init_keeps_the_users_files(tmp_path):
    (tmp_path / "objective.py").write_text("mine")
    assert "Kept your" in cli("init", tmp_path).output
    assert (tmp_path / "objective.py").read_text() == "mine"
    assert (tmp_path / "configs" / "parallel" / "dask.yml").is_file()
    assert "Wrote 0 files" in cli("init", tmp_path).output


@pytest.mark.skipif("NGM_TEST_INSTALL" not in os.environ, reason="needs NGM_TEST_INSTALL and PyPI")
def test_a_wheel_a_git_url_and_a_plain_clone_all_run(clone, tmp_path):
    python = tmp_path / "env" / "bin" / "python"

    def run(*words, python=python):
        process = command(*words, cwd=tmp_path, python=python)
        assert process.returncode == 0, process.stdout[-3000:]

    def quickstart(folder, *more):
        config = folder / "configs" / "quickstart.yml"
        run("benchopt", "run", folder, "--config", config, "--no-display", "--output", "out", *more)
        results = pd.read_parquet(folder / "outputs" / "out.parquet")
        assert results.solver_name.nunique() == 6
        assert results.objective_grad_norm.min() <= 1e-12
        return results

    def installed(source, name):
        run("pip", "install", "--constraint", ROOT / "constraints.txt", source)
        subprocess.run([python.with_name("benchmark-ngm"), "init", tmp_path / name], check=True)
        results = quickstart(tmp_path / name)
        words = ["report", f"{name}/outputs/out.parquet", "-o", f"{name}-report"]
        subprocess.run([python.with_name("benchmark-ngm"), *words], cwd=tmp_path, check=True)
        run("pip", "uninstall", "--yes", "benchmark_ngm")
        return results

    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "test_config.py"):
        shutil.copy(ROOT / name, clone)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    run("venv", "env", python=sys.executable)
    run("build", "--outdir", "dist", clone, python=sys.executable)

    installed(*(tmp_path / "dist").glob("*.whl"), "wheel")
    assert set(installed(f"git+{clone.as_uri()}", "git").project_commit) == {commit}
    assert set(quickstart(clone, "-j", 2).project_commit) == {commit}
