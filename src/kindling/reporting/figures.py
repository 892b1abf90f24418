"""Which pictures a run gets, and in which section of the report. Each shows a bounded number of things."""

from collections.abc import Callable

from kindling.reporting import breakdown, checks, learned, training
from kindling.reporting.canvas import Picture, Sections, apply_style
from kindling.reporting.descent import draw_descent
from kindling.reporting.importance import draw_input_importance
from kindling.reporting.result import DataResult, Result

# A `Target` lists the names that suit it as its `figures`. An `Encoder` adds its own in `draw_figures`.
FIGURES: dict[str, tuple[str, Callable[[DataResult], list[Picture]]]] = {
    "scatter": ("check", checks.draw_scatter),
    "residuals": ("check", checks.draw_residuals),
    "confusion": ("check", checks.draw_confusion_matrix),
    "calibration": ("check", checks.draw_calibration),
    "target_scores": ("check", breakdown.draw_target_scores),
    "precision_recall": ("check", breakdown.draw_precision_and_recall),
    "curve": ("learned", learned.draw_fitted_curve),
    "probabilities": ("learned", learned.draw_probabilities),
}


def draw_figures(result: Result) -> Sections:
    sections: Sections = {"future": [], "check": [], "learned": [], "training": []}
    with apply_style():
        if not isinstance(result, DataResult):
            return sections | {"training": training.draw_logged_curves(result)}
        sections["learned"] += learned.draw_weights(result)
        sections["training"] += draw_descent(result)
        sections["training"] += training.draw_probe(result)
        sections["training"] += training.draw_learning_curves(result)
        for name in result.data.target.figures if result.evaluation else ():
            section, draw = FIGURES[name]
            sections[section] += draw(result)
        for section, pictures in result.data.encoder.draw_figures(result).items():
            sections[section] += pictures
        sections["learned"] += draw_input_importance(result)
    return sections
