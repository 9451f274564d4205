"""The progress bar."""

import re
import sys

import numpy as np

from chainrule import Network
from chainrule.training.progress import ProgressBar


def test_bar_ends_with_the_last_epoch(capsys):
    X = np.eye(2)
    Network([2, 2]).fit(X, [0, 1], epochs=3, validation=(X, [0, 1]), progress=True)
    last_line = capsys.readouterr().err.split("\r")[-1]
    assert re.search(r"100% 0:\d\d  epoch 3/3, cost [\d.]+, val [\d.]+ *\n$", last_line)


def test_bar_is_not_drawn_before_its_delay(capsys):
    with ProgressBar(10, delay_seconds=1e6) as bar:
        bar.update(5)
    assert capsys.readouterr().err == ""


def test_notebook_gets_no_cursor_control_codes(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    with ProgressBar(10) as bar:
        bar.update(5, "[text]")
    output = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().err)  # removes the colors
    assert "50%" in output
    assert "[text]" in output
    assert "\x1b" not in output
