import importlib
from pathlib import Path

import pytest


@pytest.mark.parametrize("loss", ["mse", "poisson"])
def test_mcv_finds_the_true_rank_of_the_paper_s_simulation(monkeypatch, loss):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "studies")
    sweeps, figures = map(importlib.import_module, ("paper_sweep", "paper_curves"))
    monkeypatch.setitem(sweeps.VALUES, "pca", (4, 9, 20))
    curves = sweeps.sweep(sweeps.simulated(), "pca", loss, splits=1)
    assert min(curves["truth"]) == curves["truth"][1]
    assert figures.regret(curves, "truth") == figures.regret(curves, "target") == 0
    assert curves["reconstruction"] == sorted(curves["reconstruction"], reverse=True)
