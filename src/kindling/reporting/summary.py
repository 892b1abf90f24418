"""The end of a run, in the terminal."""

import re

from kindling.core.terminal import format_command, print_lines, print_table, quote_arguments
from kindling.reporting.descent import find_descent
from kindling.reporting.description import describe_network
from kindling.reporting.result import DataResult, Result
from kindling.reporting.summary_text import (
    create_logged_table,
    create_score_table,
    describe_best_epoch,
    describe_budget,
    describe_pretraining,
    describe_verdict,
)
from kindling.runs.trust import list_required_trust

# Fine-tuning has to read and split the data as pretraining did.
DATA_OVERRIDES = re.compile(r"(?!data\.batch_size=|data\.target=null$)\+*(data|evaluation)[.=]")


def print_summary(result: Result) -> None:
    directory, metrics, settings = result.folder, result.metrics, result.settings
    print_lines(_describe_training(result), *describe_budget(result))
    if not isinstance(result, DataResult):
        if metrics["validation"] or metrics["test"]:
            print_table(*create_logged_table(metrics))
        print_lines(describe_best_epoch(metrics))
    elif result.evaluation:
        print_lines(*describe_network(settings.config, result.model))
        print_lines(*(f"  {equation.format_text()}" for equation in result.equations))
        if descent := find_descent(result):
            print_lines(*descent.sentences)
        print_table(*create_score_table(result.evaluation))
        verdict, _ = describe_verdict(result)
        print_lines(*filter(None, [verdict, *result.evaluation.remarks]))
    else:
        print_lines(describe_pretraining(result.fits[0].curves))

    log_directory = "logs" if directory.parts[:1] == ("logs",) else directory
    print_lines(
        "",
        f"Saved in {directory}",
        f"  Report: {directory / 'report.html'}",
        f"  Watch:  tensorboard --logdir {quote_arguments(log_directory)}",
        f"  Next:   {_format_next_command(result)}",
    )


def _describe_training(result: Result) -> str:
    metrics, network_count = result.metrics, sum(len(fit_result.best_epochs) for fit_result in result.fits)
    if not metrics["updates"]:
        return "The pretrained network is used as it is."
    refit_count = result.settings.members if isinstance(result, DataResult) and result.settings.refit else 0
    text = "1 network" if network_count - refit_count == 1 else f"{network_count - refit_count} networks"
    if len(result.fits) < network_count:
        text += " side by side"
    text += f" for {'up to ' if result.settings.ensemble else ''}{metrics['updates']:,} updates"
    if refit_count:
        text += f", and {refit_count} more on all samples"
    return f"Trained {text}, in {metrics['fit_seconds']:.1f} s on {metrics['device']}."


def _format_next_command(result: Result) -> str:
    """Prediction, or fine-tuning after pretraining."""
    settings, checkpoint = result.settings, result.folder / "model.ckpt"
    data_specs = [settings.data, settings.test_data, settings.plain_data, settings.loader]
    packages = list_required_trust([settings.model, *(data_specs if settings.has_custom_data else [])])
    trust = [f"trust={','.join(packages)}"] if packages else []
    if isinstance(result, DataResult) and not result.evaluation:
        data = [override for override in settings.command if DATA_OVERRIDES.match(override)]
        return format_command("train", *data, f"init_from={checkpoint}", *trust)
    example = result.data.encoder.example_input if isinstance(result, DataResult) else ""
    files = [f"input={example}", "output=predicted.csv"] if example else []
    return format_command("predict", f"checkpoint={checkpoint}", *trust, *files)
