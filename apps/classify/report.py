"""A classifier's part of the report."""

from recurra.apps.classify.scores import Scores
from recurra.apps.reports.sections import Heatmap, Section, Table

LONGEST_SHOWN_TEXT = 300


def report_sections(scores: Scores, multi_label: bool) -> list[Section]:
    mistakes = [(score, _shortened(text), *labels) for score, text, *labels in sorted(scores.mistakes)[::-1]]
    tables: list[Section] = [
        Table.of("Classes", "class", scores.tally.by_class()),
        Table("Most confident mistakes", ["score", "text", "true", "predicted"], mistakes),
    ]
    if multi_label:
        return tables
    pairs = {(true, predicted): count for ((true,), (predicted,)), count in scores.pairs.items()}
    return [Heatmap.of_confusions(pairs), *tables]


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_SHOWN_TEXT else text[:LONGEST_SHOWN_TEXT] + "…"
