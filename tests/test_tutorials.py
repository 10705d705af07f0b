"""The tutorials, run as they are printed. `make pictures` also keeps the pictures that they draw.

Blocks of `sh` and `python` are run, unless they follow "Save this as `PATH`:".
A block of `text` is what the Python before it prints. A picture's title is the file that it shows.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from common import ROOT
from PIL import Image

TUTORIALS = ROOT / "docs" / "tutorials"
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PICTURE = re.compile(r'!\[.*\]\((\S+) "(.+)"\)')
#: A palette of this size shows a plot well, in a third of the bytes.
COLOURS = 64


def follow(tutorial, folder):
    text = (TUTORIALS / tutorial).read_text("utf-8")
    names = {}
    printed = ""
    for saved_as, language, code in BLOCK.findall(text):
        if saved_as:
            (folder / saved_as).write_text(code, "utf-8")
        elif language == "sh":
            run_in_shell(code, folder)
        elif language == "python":
            with chdir(folder), redirect_stdout(StringIO()) as output:
                exec(code, names)
            printed = output.getvalue()
        else:
            assert printed == code

    pictures = PICTURE.findall(text)
    assert len(pictures) == text.count("![") > 0
    for shown, drawn in pictures:
        picture = Image.open(folder / drawn).convert("RGB")
        if "NGM_RENEW_PICTURES" in os.environ:
            picture.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(
                TUTORIALS / shown, optimize=True
            )


def run_in_shell(code, folder):
    """With this Python's environment activated."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "PYTHONPATH": str(folder), "BENCHOPT_RAISE_ON_ERROR": "1"}
    process = subprocess.run(
        ["sh", "-ec", code], cwd=folder, env=env, capture_output=True, text=True, timeout=900
    )
    assert process.returncode == 0, code + process.stdout[-1000:] + process.stderr[-3000:]


def test_the_papers_figures_show_what_the_text_says(clone):
    follow("paper.md", clone)
    accuracy = pd.read_csv(clone / "figure2" / "targets.csv", index_col="solver").accuracy
    for schedule in ("linear", "exponential"):
        published = accuracy[f"ARNGM {schedule}, as published"]
        assert 1e-5 < published < 1e-3
        assert accuracy[f"STORM {schedule}"] > 100 * published
        assert accuracy[f"ARNGM {schedule}, gradient damping"] < 1e-14

    runs = pd.read_parquet(clone / "outputs" / "figure3.parquet").query("idx_rep == 0")
    norms = runs.objective_grad_norm
    linear = norms[runs.solver_name.str.contains("damping=residual")].to_numpy()
    quadratic = norms[~runs.solver_name.str.contains("damping=residual")].to_numpy()
    assert order_of_convergence(linear) < 1.2
    assert order_of_convergence(quadratic) > 1.8


def order_of_convergence(norms):
    first, second, third = np.log(norms[norms > 1e-13][-3:])
    return (third - second) / (second - first)


def test_the_solver_reaches_the_board(clone):
    entries = Path("leaderboard", "submissions", "offline-2")
    shutil.copytree(ROOT / entries / "L-BFGS", clone / entries / "L-BFGS")  # One rival is quicker.
    follow("solver.md", clone)
    passes = pd.read_csv(clone / "mine" / "targets.csv", index_col="solver")["passes to 1e-8"]
    ours = [passes[f"Damped-Fisher, sigma = {sigma}"] for sigma in (0.1, 1, 10)]
    assert ours == sorted(ours)
    assert 2 / 3 < ours[0] / passes["L-BFGS"] < 3 / 2
    page = clone / "outputs" / "leaderboard" / "offline-2" / "Damped-Fisher.html"
    assert "Your name" in page.read_text("utf-8")


def test_the_model_prints_what_the_text_shows(tmp_path):
    follow("model.md", tmp_path)
