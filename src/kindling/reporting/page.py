"""report.html: one file without scripts, which can be mailed."""

import base64
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from kindling.core.files import write_text
from kindling.reporting.canvas import Sections
from kindling.reporting.description import describe_network, describe_transfer, get_effective_settings
from kindling.reporting.redaction import build_redactor
from kindling.reporting.result import DataResult, Result
from kindling.reporting.summary_text import (
    create_glossary,
    create_logged_table,
    create_score_table,
    describe_best_epoch,
    describe_budget,
    describe_pretraining,
    describe_verdict,
)
from kindling.runs.names import get_network_name
from kindling.runs.provenance import get_versions

EMPTY_FIELDS = dict.fromkeys(["outcome", "table", "remarks", "glossary", "network", "splits"])
FILE_DESCRIPTIONS = {
    "forecast.csv": "the steps after the data",
    "series_metrics.csv": "each series' test scores, the worst first",
    "predictions.csv": "each test prediction beside its true value",
    "metrics.json": "all scores",
    "config.yaml": "all settings",
    "model.ckpt": "the saved model",
}


def write_report(result: Result, sections: Sections) -> None:
    settings, name = get_effective_settings(result.settings), get_network_name(result.settings.config)
    content = _describe_data_run(result) if isinstance(result, DataResult) else _describe_module_run(result, name)
    write_page(
        result.folder / "report.html",
        "run",
        build_redactor(result.settings.config),
        **EMPTY_FIELDS | content,
        source=Path(str(settings.get("data.path", ""))).name,
        name=name,
        result=result,
        budget=describe_budget(result),
        sections=sections,
        files={name: text for name, text in FILE_DESCRIPTIONS.items() if (result.folder / name).is_file()},
        settings={key: value for key, value in settings.items() if not key.endswith("path")} | get_versions(),
    )


def write_page(path: Path, template: str, redact: Callable[[str], str], **content: Any) -> None:
    """Every value that the template prints passes through `redact`."""

    def finalize(value: Any) -> Any:
        return Markup(redact(str(value))) if isinstance(value, Markup) else redact(str(value))

    def load_template(name: str) -> str:
        return resources.files(__package__).joinpath("templates", name).read_text()

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(load_template),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    write_text(path, environment.get_template(f"{template}.html").render(content))


def _describe_data_run(result: DataResult) -> dict[str, Any]:
    if (evaluation := result.evaluation) is None:
        return {"title": "Pretraining without labels", "verdict": describe_pretraining(result.fits[0].curves)}
    verdict, outcome = describe_verdict(result)
    return {
        "title": result.data.encoder.title,
        "verdict": verdict,
        "outcome": outcome,
        "table": create_score_table(evaluation),
        "remarks": evaluation.remarks,
        "glossary": create_glossary(evaluation, result.data.target),
        "network": describe_transfer(result.settings) + describe_network(result.settings.config, result.model),
        "splits": result.splits,
    }


def _describe_module_run(result: Result, name: str) -> dict[str, Any]:
    table = create_logged_table(result.metrics)
    return {
        "title": f"Training {name}",
        "verdict": describe_best_epoch(result.metrics),
        "table": table if table[1] else None,
    }
