"""Tables of the test scores of each target, class or label, which a mean over them would hide."""

from kindling.reporting.canvas import Picture, truncate_text
from kindling.reporting.result import DataResult
from kindling.targets.metrics import format_score

MAX_ROWS, MAX_NAME_LENGTH = 1000, 120


def draw_target_scores(result: DataResult) -> list[Picture]:
    evaluation = result.evaluation
    assert evaluation is not None
    rows = []
    for name in result.data.target.column_names[:MAX_ROWS]:
        values, rmse = evaluation.network.values, f"rmse/{name}"
        keys = [f"{metric}/{name}" for metric in ("r2", "mae", "rmse")]
        row = [truncate_text(name, MAX_NAME_LENGTH)]
        row += [format_score(key, values[key]) if key in values else "" for key in keys]
        baselines = [
            (score.values[rmse], score.title) for score in evaluation.baselines.values() if rmse in score.values
        ]
        best_rmse, title = min(baselines, default=(None, ""))
        rows.append([*row, "" if best_rmse is None else f"{format_score(rmse, best_rmse)} ({title})"])
    header = ["target", "R²", "MAE", "RMSE", "best simple RMSE"]
    if not evaluation.baselines:
        header, rows = header[:-1], [row[:-1] for row in rows]
    caption = "MAE and RMSE are in each target's own units, so only R² can be compared between targets."
    return [Picture("Each target", caption, wide=True, table=(header, rows))]


def draw_precision_and_recall(result: DataResult) -> list[Picture]:
    assert result.evaluation is not None
    details = result.evaluation.details
    noun, counts = ("label", details["labels"]) if "labels" in details else ("class", details["classes"])
    if noun == "class" and len(counts) <= 2:  # The confusion matrix and the remarks have all of it.
        return []
    scored = []
    for name, count in counts.items():
        actual, predicted, correct = count["samples"], count["flagged"], count["caught"]
        if actual or predicted:
            f1 = 2 * correct / (actual + predicted)
            shares = [f"{correct / total:.0%}" if total else "" for total in (predicted, actual)]
            scored.append((f1, [truncate_text(name, MAX_NAME_LENGTH), f"{actual:,}", *shares, f"{f1:.2f}"]))
    rows = [row for _, row in sorted(scored, key=lambda pair: pair[0])[:MAX_ROWS]]
    caption = (
        f"Precision is the share of a {noun}'s predictions that were right, and recall the share of its test samples "
        "that were found. F1 is high only if both are."
    )
    if len(rows) < len(counts):
        caption += f" Listed are {len(rows):,} of {len(counts):,}; metrics.json has the counts of all."
    table = [noun, "samples", "precision", "recall", "F1"], rows
    return [Picture(f"Each {noun}, the worst first", caption, wide=True, table=table)]
