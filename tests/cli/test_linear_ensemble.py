import json

import numpy as np
import polars as pl

from chainrule.cli.app import main


def test_member_without_weight_is_not_described(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    pl.DataFrame({"a": a, "b": b, "y": a + 2 * b + noise / 1000}).write_csv("line.csv")
    main(["train", "line.csv", "-t", "y", "--model", "line.safetensors", "--report", "line.html"])
    capsys.readouterr()
    main(["info", "line.safetensors", "--json"])
    description = json.loads(capsys.readouterr().out)
    assert (description["networks"], description["layers"]) == (1, None)
    page = (tmp_path / "line.html").read_text("utf-8")
    assert "<dt>Hidden units</dt><dd>none</dd>" in page
    assert "which the ensemble gave no weight" in page
