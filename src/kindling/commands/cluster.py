"""cluster: read, turn the samples into points, group them, describe the groups."""

from dataclasses import fields
from pathlib import Path

import pandas as pd

from kindling.clustering.methods import METHODS, Options, cluster, compute_silhouette, validate_size
from kindling.clustering.points import project_points, reduce_to_points, sample_indices
from kindling.clustering.profile import compute_agreement, create_profile
from kindling.core import rules
from kindling.core.config import Config, get_override_keys, get_source_class, get_value
from kindling.core.errors import UserError
from kindling.core.files import write_csv, write_json
from kindling.core.references import has_references, resolve_references
from kindling.core.terminal import print_lines, print_table
from kindling.reporting.clusters import draw_clusters
from kindling.runs.directory import assign_run_dir, open_run
from kindling.runs.loading import load_network

FILES = ("clusters.csv", "profile.csv", "scores.json", "clusters.png")
MIN_SAMPLES = 10
RULES = {
    "method": rules.one_of(*METHODS),
    "clusters": rules.create_integer_rule(2),
    "min_size": rules.create_integer_rule(2),
    "cells": rules.create_integer_rule(2, 200),
    "dimensions": rules.one_of(1, 2, 3),
    "seed": rules.create_integer_rule(0),
    "data.problem": rules.one_of("regression", "classification"),
}
MAY_BE_AUTO = ("clusters", "min_size", "cells", "data.problem")
TITLES = {
    "silhouette": "Silhouette {:.2f} (1: far apart; below 0.25: little structure).",
    "adjusted_rand": "Agreement with {target}: adjusted Rand index {:.2f} (1: the same groups; 0: chance).",
    "variance_explained": "The clusters explain {:.0%} of the variance of {target}.",
}


def main(config: Config) -> None:
    _validate_config(config)
    stored_config = assign_run_dir(config, "clusters")
    config = resolve_references(stored_config)
    directory, method, seed = Path(config["run_dir"]), config["method"], config["seed"]
    if (directory / "config.yaml").exists():
        raise UserError(f"{directory} already holds a run. Choose another run_dir.")
    checkpoint = config["checkpoint"]
    model = load_network(checkpoint, trust=config["trust"], use="cluster") if checkpoint else None
    items = get_source_class(config).read_cluster_items(config, model)
    if (count := len(items.index)) < MIN_SAMPLES:
        raise UserError(f"{config['data']['path']}: expected at least {MIN_SAMPLES} samples, got {count}.")
    validate_size(method, count)
    print_lines(*items.notes)

    cells = min(round(5 * count ** (1 / (config["dimensions"] + 2))), 100)
    automatic = {"clusters": None, "min_size": max(5, count // 50), "cells": cells}
    config |= {key: value for key, value in automatic.items() if config[key] == "auto"}
    points = reduce_to_points(items.vectors, count, seed)
    found = cluster(points, method, Options(**{field.name: config[field.name] for field in fields(Options)}))
    labels, table = found.labels, create_profile(items.shown, found.labels)
    scores: dict[str, float] = {"clusters": int(labels.max() + 1), "unclustered": int((labels < 0).sum())}
    scores |= {"silhouette": compute_silhouette(points, labels, seed)}
    scores |= compute_agreement(items.shown[items.target], labels) if items.target else {}
    title = f"{method}: {scores['clusters']} cluster{'s' * (scores['clusters'] != 1)}"

    references = {key: value for key, value in stored_config.items() if has_references(value)}
    with open_run(config | references | {"clusters": scores["clusters"]}, writes=FILES):
        write_csv(items.index.assign(cluster=labels), directory / "clusters.csv")
        write_csv(table, directory / "profile.csv")
        write_json(directory / "scores.json", scores)
        drawn = sample_indices(count, 15_000, seed)
        draw_clusters(
            directory / "clusters.png", project_points(points[drawn], 2, seed), labels[drawn], found.tree, title
        )
    _print_summary(config, title, table, scores, items.target)
    print_lines("", f"Saved in {directory}: clusters.csv, profile.csv, clusters.png")


def _validate_config(config: Config) -> None:
    for key, rule in RULES.items():
        value = get_value(config, key)
        if not (
            rule.test(value) or (key in MAY_BE_AUTO and value == "auto") or (key == "data.problem" and value is None)
        ):
            raise UserError(f"{key}: expected {rule.expected}, got {value!r}.")
    if unused := get_override_keys(config) & {"data.test_path", "data.labels", "data.batch_size", "data.flip"}:
        raise UserError(f"{min(unused)} belongs to training, and has no effect on clusters. Leave it out.")


def _print_summary(config: Config, title: str, table: pd.DataFrame, scores: dict, target: str | None) -> None:
    print_lines(title + (f", and {scores['unclustered']:,} samples in none." if scores["unclustered"] else "."))
    if scores["clusters"] < (config["clusters"] or 2):
        remedy = {"density": "a lower min_size", "grid": "more cells"}.get(config["method"])
        print_lines(f"It finds no more here. Try {f'{remedy}, or ' if remedy else ''}another method.")
    part = table.iloc[:16, :15]
    print_table(list(part.columns), part.to_numpy().tolist())
    if len(table) > 1:
        print_lines(
            "Medians, and the most common categories." + " profile.csv has the rest." * (part.shape != table.shape)
        )
    print_lines(
        *(text.format(scores[name], target=target) for name, text in TITLES.items() if pd.notna(scores.get(name)))
    )
