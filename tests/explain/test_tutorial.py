"""The tutorial with the course's own files. tests/test_docs.py runs it without them."""

import re
from pathlib import Path

TUTORIAL_PATH = Path(__file__).parents[2] / "docs" / "tutorial.md"
CODE_BLOCK = re.compile(r"^```py(?:thon)?\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_tutorial_with_the_course_files(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("ex4data1.mat").symlink_to(shared / "data/course/ex4data1_rebuilt.mat")
    Path("ex4weights.mat").symlink_to(shared / "data/course/ex4weights.mat")
    namespace = {}
    for block in CODE_BLOCK.findall(TUTORIAL_PATH.read_text("utf-8")):
        exec(block.replace("epochs=200", "epochs=40"), namespace)
    assert namespace["X"].shape == (4500, 400)
    assert "0.383770" in capsys.readouterr().out
    accuracies = {
        lam: namespace["compute_accuracy"](network, namespace["test"])
        for lam, network in namespace["trained"].items()
    }
    assert accuracies[3] > max(0.88, accuracies[30])
    assert Path("hidden-units.png").stat().st_size > 10_000
