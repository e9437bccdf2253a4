"""A classifier's part of the report."""

from scipy.stats import binomtest

from recurra.apps.classify.scores import Scores
from recurra.apps.reports.sections import Heatmap, Section, Table

LONGEST_SHOWN_TEXT = 300


def report_sections(scores: Scores, multi_label: bool, doubt: str) -> list[Section]:
    mistakes = [(score, _shortened(text), *labels) for score, text, *labels in sorted(scores.mistakes)[::-1]]
    tables: list[Section] = [
        Table.of("Classes", "class", scores.tally.by_class(), doubt),
        Table("Most confident mistakes", ["score", "text", "true", "predicted"], mistakes),
    ]
    if multi_label:
        return tables
    pairs = {(true, predicted): count for ((true,), (predicted,)), count in scores.pairs.items()}
    return [Heatmap.of_confusions(pairs), *tables]


def uncertainty(scores: Scores, folds: int) -> str:
    """`folds` is 0 for a plain dev set."""
    total = scores.pairs.total()
    right = sum(count for (true, predicted), count in scores.pairs.items() if true == predicted)
    low, high = binomtest(right, total).proportion_ci(method="wilson")
    how = "cross-validated examples" if folds else "dev examples"
    return f"Going by {total:,} {how}, the accuracy is between {low:.2f} and {high:.2f}, with 95% confidence."


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_SHOWN_TEXT else text[:LONGEST_SHOWN_TEXT] + "…"
