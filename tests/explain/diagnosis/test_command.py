import json
from pathlib import Path

import pytest
from explain.diagnosis.learners import nielsen, specialization, stanford

from chainrule.cli.app import main


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        [f"{stanford.__file__}:backprop_batch", "--notation", "batch"],
        [f"{nielsen.__file__}:Network.backprop"],
        [f"{specialization.__file__}:L_model_forward,compute_cost,L_model_backward"],
        [specialization.__file__],
        [nielsen.__file__],
    ],
    ids=["function", "method", "several functions", "module", "module with a class"],
)
def test_correct_code_exits_with_0(arguments, capsys):
    assert main(["diagnose", *arguments]) == 0
    assert capsys.readouterr().out.startswith("Correct.")


def test_script_is_diagnosed_without_running_its_experiments(capsys):
    Path("neighbor.py").write_text(Path(stanford.__file__).read_text("utf-8"), "utf-8")
    Path("mine.py").write_text(
        "from neighbor import backprop_in_loop\n"
        "from course_test_cases import *\n"
        "X = open('ex4data1.mat').read()\n"
        "SIGN = -1\n"
        "def cost(thetas, X, Y, lam):\n"
        "    print('debugging')\n"
        "    J, D = backprop_in_loop(thetas, X, Y, lam)\n"
        "    return J, [SIGN * gradient for gradient in D]\n"
        "raise SystemExit('trained for an hour')\n"
    )
    assert main(["diagnose", "mine.py:cost", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert (result["ok"], result["mistakes"][0]["kind"]) == (False, "sign")
    assert result["convention"]["examples"] == "rows"


def test_notebook_error_quotes_the_failing_line(capsys):
    source = Path(nielsen.__file__).read_text("utf-8").replace("[index].T @", "[index] @")
    cells = [{"cell_type": "code", "source": text} for text in ["%matplotlib inline", source]]
    Path("mine.ipynb").write_text(json.dumps({"cells": cells}), "utf-8")
    assert main(["diagnose", "mine.ipynb:Network"]) == 1
    assert "self.weights[index] @ nabla_b[0]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "argument", "message"),
    [
        ("", "mine", "such as ex4.py:cost"),
        ("", "mine.py", "mine.py has no function"),
        ("", "other.py:f", "no file other.py"),
        ("def cost(): pass", "mine.py:f", "It defines: cost"),
        ("f = 3", "mine.py:f", "must be a function"),
        ("\nf = open('ex4data1.mat')", "mine.py:f", "failed at line 2: FileNotFoundError"),
        ("def f(:", "mine.py:f", "SyntaxError"),
    ],
)
def test_invalid_source_is_named(source, argument, message, capsys):
    Path("mine.py").write_text(source)
    assert main(["diagnose", argument]) == 1
    assert message in capsys.readouterr().err
