# /// script
# requires-python = ">=3.12,<3.15"  # CatBoost has no build for 3.15.
# dependencies = ["catboost>=1.2.10", "pandas", "pyarrow"]
# ///
"""CatBoost's defaults. accuracy.py runs this in a separate environment, and reads the JSON that it prints."""

import json
import sys
import time

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

table, options = pd.read_parquet(sys.argv[1]), json.loads(sys.argv[2])
targets, train_count = table.pop(options["target"]).to_numpy(), options["train_count"]
model_class = CatBoostClassifier if options["classification"] else CatBoostRegressor
categories = list(table.select_dtypes(exclude="number"))
model = model_class(cat_features=categories, verbose=0, allow_writing_files=False, iterations=options["iterations"])

start = time.perf_counter()
model.fit(table[:train_count], targets[:train_count])
seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "predicted": model.predict(table[train_count:]).ravel().tolist()}))
