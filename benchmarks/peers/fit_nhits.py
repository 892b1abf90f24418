# /// script
# requires-python = ">=3.12,<3.15"  # neuralforecast requires ray, which has no build for 3.15.
# dependencies = ["neuralforecast>=3.4", "pandas", "pyarrow"]
# ///
"""NHITS, one day ahead. accuracy.py runs this in a separate environment, and reads the JSON that it prints."""

import json
import sys
import time

import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.models import NHITS


def build_forecaster(**arguments: int) -> NeuralForecast:
    return NeuralForecast([NHITS(h=1, accelerator="cpu", enable_progress_bar=False, **arguments)], freq="D")


days, options = pd.read_parquet(sys.argv[1]), json.loads(sys.argv[2])
test_count = options.pop("test_count")
build_forecaster(**options | {"max_steps": 2}).fit(days[:-test_count])  # the warm-up that every side gets
forecaster = build_forecaster(**options)

start = time.perf_counter()
forecaster.fit(days[:-test_count])
seconds = time.perf_counter() - start
predicted = forecaster.cross_validation(days, n_windows=test_count, use_fitted=True)["NHITS"]
print(json.dumps({"seconds": seconds, "predicted": predicted.tolist()}))
