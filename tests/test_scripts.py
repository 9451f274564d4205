"""A smoke run of every benchmark and example script."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = [
    script
    for directory in ("benchmarks", "examples")
    for script in sorted((ROOT / directory).glob("*.py"))
    if '__name__ == "__main__"' in script.read_text("utf-8")
]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: str(script.relative_to(ROOT)))
def test_script_runs(script, tmp_path):
    result = subprocess.run(
        [sys.executable, script, "--quick"], cwd=tmp_path, capture_output=True, text=True
    )
    if "No module named 'torch'" in result.stderr:
        pytest.skip("needs PyTorch")
    assert result.returncode == 0, result.stderr
    assert result.stdout
