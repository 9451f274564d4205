"""Start-up, logging and the demo."""

import subprocess
import sys
from pathlib import Path


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "chainrule", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "polars", "sklearn"))


def test_demo_runs_every_command(run):
    result = run("demo", "--folder", "demo")
    assert result.status == 0, result.stderr
    assert "id,prediction,low,high" in result.stdout
    assert Path("demo/houses.html").exists()
    assert "not empty" in run("demo", "--folder", "demo").error


def test_verbose_logs_for_one_command_only(run, regressor):
    command = "train", regressor[1], "-t", "price", "--layers", 4, "--epochs", 1
    command += "-m", "m.safetensors", "--report", "r.html"
    assert "chainrule.report.evaluation: Scoring 120 rows" in run(*command, "--verbose").stderr
    assert "chainrule.report" not in run(*command).stderr
