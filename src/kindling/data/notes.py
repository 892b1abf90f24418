"""Notes on what was read, which several sources share."""

from collections import Counter
from collections.abc import Collection, Sequence

from kindling.core.errors import UserError


def describe_unknown_labels(labels: Sequence[str], known: Collection[str], source: str) -> list[str]:
    """A note on test labels that training lacks. If they are many, they are spelt another way, which is refused."""
    unknown = Counter(label for label in labels if label and label not in known)
    if not unknown:
        return []
    listed = ", ".join(f"{label!r} ({count:,})" for label, count in unknown.most_common(5))
    if unknown.total() > sum(map(bool, labels)) / 5:
        raise UserError(
            f"{source} has classes that the training data lacks: {listed}. Spell them as there: {sorted(known)[:5]}."
        )
    return [f"{source} has classes that the training data lacks, which count as errors: {listed}."]


def format_names(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
