"""Time Kindling beside its peers, and print the results as Markdown.

A ratio is the peer's time over Kindling's, so above 1 Kindling is faster. Some peers need the `peers` extra.
"""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

BENCHMARKS = {  # name: module.function
    **dict.fromkeys(["small", "small-long", "small-custom", "medium", "large"], "networks.single"),
    **dict.fromkeys(["folds-small", "folds-medium"], "networks.folds"),
    "module": "networks.own_module",
    "gpu": "gpu.run_all",
    "tables": "accuracy.tables",
    **dict.fromkeys(["errors", "errors-text-model"], "accuracy.errors"),
    "search": "accuracy.search",
    "noise": "accuracy.noise",
    "ablations": "ablations.run_all",
    "series": "accuracy.series",
    "many-series": "forecasts.many",
    "known-future": "forecasts.known",
    "short-series": "forecasts.short",
    "series-size": "forecasts.size",
    "finetune": "images.finetune",
    "text": "text.finetune",
    "simclr": "images.simclr",
    "pretraining-tables": "pretraining.compare_on_tables",
    "pretraining-images": "pretraining.compare_on_images",
    "commands": "processes.commands",
    "overhead": "overhead.run_all",
    "scale": "processes.scale",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--repeats", type=int, default=3, help="alternating runs per side")
    parser.add_argument("--precision", choices=["auto", "32-true"], default="auto", help="Kindling's; peers use fp32")
    parser.add_argument("--tables", type=Path, help="holds peers.csv (table,target,metric) and TABLE/{train,test}.csv")
    parser.add_argument("--series", type=Path, help="holds daily series as CSV files: a date, then a value")
    parser.add_argument("--many-series", type=Path, help="holds peers.csv and SET/{history,future}.csv")
    parser.add_argument("--known-future", type=Path, help="holds peers.csv, MARKET/{train,test}.csv and launches.csv")
    parser.add_argument("--photos", type=Path, help="holds a folder of JPEG files per class")
    parser.add_argument("--text", type=Path, help="holds train.csv and test.csv: a text column, then its class")
    parser.add_argument("--weights", type=Path, help="a file of pretrained ResNet-18 weights, for gpu")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that everything runs")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"expected names from {', '.join(BENCHMARKS)}, got {', '.join(unknown)}")
    if options.repeats < 1:
        parser.error("--repeats: expected 1 or more")
    for folder in filter(
        None, [options.tables, options.series, options.many_series, options.known_future, options.photos]
    ):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")

    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold scikit-learn to slower kernels
        os.environ.pop(variable, None)
    from measure import Bench, hardware  # only now, as numpy reads those variables when it loads

    settings = vars(options)
    names = settings.pop("names") or BENCHMARKS
    print(f"{hardware()}; precision={options.precision}", flush=True)
    for name in names:
        module, function = BENCHMARKS[name].split(".")
        with tempfile.TemporaryDirectory() as folder:
            try:
                getattr(importlib.import_module(module), function)(Bench(name=name, folder=Path(folder), **settings))
            except ModuleNotFoundError as error:
                if error.name not in ("pytabkit", "lightly", "chronos"):
                    raise
                print(f"\n{name}: skipped, as it needs {error.name}. Install it with: pip install -e '.[peers]'")


if __name__ == "__main__":
    main()
