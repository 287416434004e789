import json
from pathlib import Path

import numpy as np
import pytest

from images import records, write

NOTEBOOK = Path(__file__).parents[2] / "examples" / "transfer_learning.ipynb"


@pytest.mark.slow
def test_the_transfer_learning_notebook_runs(tmp_path, monkeypatch, capsys):
    for part, count in (("train", 10), ("val", 2), ("test", 3)):
        for shard in range(2):
            write(tmp_path / part / f"{shard}.tfrec", b"".join(records(shard * count, count)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BRISK_DEVICE", raising=False)
    cells = json.loads(NOTEBOOK.read_text())["cells"]
    settings, *others = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    names = {}
    exec(settings, names)
    names |= {"DATA": tmp_path, "SIDE": 32, "EPOCHS": 4, "WEIGHTS": None}
    for cell in others:
        exec(cell, names)

    assert "Going on without a TPU" in capsys.readouterr().out
    history = names["history"].history
    np.testing.assert_allclose(history["learning_rate"], [2e-3 / 3, 4e-3 / 3, 2e-3, 1.6e-3], 1e-6)
    assert history["loss"][-1] < history["loss"][0]
    lines = (tmp_path / "submission.csv").read_text().split()
    assert [line.partition(",")[0] for line in lines] == ["id", *[f"n{i}" for i in range(6)]]
