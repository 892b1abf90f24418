"""An expert system: let a decision tree draft a rule base, or apply a rule base to a table."""

import shlex
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from examples.expert_system.engine import consult
from examples.expert_system.tree import draft, tabulate
from kindling import UserError
from kindling.core import files
from kindling.core.config import CONFIGS, Config, compose_config
from kindling.core.instantiate import instantiate
from kindling.core.settings import NOT_ARGUMENTS
from kindling.core.terminal import print_lines, print_table
from kindling.data.sheet import Format, Sheet
from kindling.data.table import Table
from kindling.runs.directory import assign_run_dir, open_run

CONFIG = Path(__file__).with_name("config.yaml")
SHOWN = 30  # answers, when no output file is given


def build(config: Config, section: str, *arguments: Any) -> Any:
    spec = {key: value for key, value in config[section].items() if key not in NOT_ARGUMENTS[section]}
    return instantiate(spec, section, *arguments)


def learn(config: Config) -> None:
    table = build(config, "data")
    if not isinstance(table, Table) or table.samples.classes is None:
        raise UserError("Rules conclude classes. Give data=table, with a data.target that has classes.")
    table.apply_split_keys(group=config["evaluation"]["group"], time=config["evaluation"]["time"])
    split, *others = build(config, "evaluation", table.samples)
    if others:
        raise UserError("A rule base comes from one tree. Use evaluation=holdout, without repeats.")
    data = table.encode(split.train)
    classes, targets = np.array(data.target.classes, dtype=object), data.targets
    columns = [column for column in data.encoder.columns if column["kind"] in ("number", "category")]
    unused = [column["name"] for column in data.encoder.columns if column not in columns]
    features, inputs = tabulate(table.sheets, columns, split.train)

    tree = DecisionTreeClassifier(random_state=config["seed"])
    try:
        tree.set_params(**config["tree"]).fit(inputs[split.train], targets[split.train])
    except ValueError as error:
        raise UserError(f"tree: {error}") from error

    with open_run(assign_run_dir(config, "rules"), writes=["rules.yaml", "predictions.csv", "metrics.json"]) as run:
        print_lines(*table.notes, *(f"Rules do not use {name}, which is no number or category." for name in unused))
        rules = run.directory / "rules.yaml"
        files.write_text(rules, draft(tree, features, data.target.name, classes))
        scored = consult(rules, table.sheets).assign(actual=classes[targets]).loc[split.test]
        agreed = int((scored["predicted"] == classes[tree.predict(inputs[split.test])]).sum())
        accuracy = float((scored["predicted"] == scored["actual"]).mean())
        majority = float((targets[split.test] == np.bincount(targets[split.train]).argmax()).mean())
        if table.samples.test is not None:  # The rows of data.test_path are counted from its own start.
            scored.index -= len(table.sheets[0])
        files.write_csv(scored.reset_index(names="row"), run.directory / "predictions.csv")
        test = {"accuracy": accuracy, "agreement": agreed / len(scored)}
        files.write_json(
            run.directory / "metrics.json", {"test": test, "baselines": {"majority": {"accuracy": majority}}}
        )

    print_lines(f"The {tree.get_n_leaves()} rules agree with the tree on {agreed:,} of {len(scored):,} test rows.")
    print_table(["", "test accuracy"], [["rules", f"{accuracy:.1%}"], ["majority class", f"{majority:.1%}"]])
    use = shlex.join(["python", "-m", __spec__.name, f"rules={rules}", "input=FILE.csv"])
    print_lines(f"Saved in {run.directory}", f"  Next: {use}")


def apply(config: Config) -> None:
    if not (config["rules"] and config["input"]):
        raise UserError("To apply rules, give both rules=FILE.yaml and input=FILE.csv.")
    output = config["output"] and files.validate_output_path(config["output"], ".csv")
    if output and output.exists() and output.samefile(config["input"]):
        raise UserError(f"output={output} would overwrite the input. Choose another name.")
    sheet = Sheet.read(config["input"], Format(**{key.name: config["data"][key.name] for key in fields(Format)}))
    answers = consult(Path(str(config["rules"])).expanduser(), [sheet])
    if output:
        with files.claim_output(output):
            files.write_csv(answers, output)
        print_lines(f"Wrote {len(answers):,} answers to {output}.")
    else:
        print_table(list(answers.columns), answers[:SHOWN].to_numpy().tolist(), text=(0, 1))
        if len(answers) > SHOWN:
            print_lines(f"These are the first {SHOWN} of {len(answers):,}. output=answers.csv saves them all.")
    if unanswered := (answers["predicted"] == "").sum():
        print_lines(f"No rule answers {unanswered:,} of the rows. A last rule without `if` would.")


def main(arguments: list[str]) -> None:
    if {"--help", "-h"} & set(arguments):
        print(CONFIG.read_text())
        return
    try:
        config = compose_config(CONFIG.stem, [f"--config-dir={CONFIGS}", *arguments], CONFIG.parent)
        (apply if config["rules"] or config["input"] else learn)(config)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
