"""A ratio of times means something only if all sides do the same work."""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from tests.support.runs import ROOT


def test_all_sides_make_the_same_updates_on_the_same_folds(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from measure import Bench
    from networks import Size, sides

    bench, size = Bench(name="tiny", folder=tmp_path), Size(inputs=3, width=8, batch=8, batches=9, epochs=2)
    outcomes = bench.once(sides(bench, size, kfold=False))
    updates = {name: outcome.updates for name, outcome in outcomes.items()}
    assert updates == {"Kindling": 18, "stock Lightning": 18, "scikit-learn": 18}

    bench = Bench(name="folds", folder=tmp_path / "folds")
    bench.folder.mkdir()
    assert sides(bench, size, kfold=True)["Kindling"]().updates == 18
    predictions = pd.read_csv(next(bench.folder.glob("*/run/predictions.csv")))
    for fold, (_, test) in enumerate(KFold(10, shuffle=True, random_state=0).split(predictions)):
        assert np.array_equal(predictions["row"][predictions["split"] == fold], test)
