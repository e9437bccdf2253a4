"""Precision, recall and F1, from counts."""

from collections import Counter
from collections.abc import Iterable


class Tally:
    """Counts, for each class, what is true, what was predicted, and what was both."""

    def __init__(self) -> None:
        self.true: Counter[str] = Counter()
        self.predicted: Counter[str] = Counter()
        self.right: Counter[str] = Counter()

    def add(self, true: Iterable[str], predicted: Iterable[str], right: Iterable[str]) -> None:
        self.true.update(true)
        self.predicted.update(predicted)
        self.right.update(right)

    def f1(self) -> float:
        """Over all classes together."""
        return ratio(2 * self.right.total(), self.true.total() + self.predicted.total())

    def by_class(self) -> dict[str, dict[str, float]]:
        return {
            name: {
                "precision": ratio(self.right[name], self.predicted[name]),
                "recall": ratio(self.right[name], self.true[name]),
                "f1": ratio(2 * self.right[name], self.true[name] + self.predicted[name]),
                "support": self.true[name],
            }
            for name in sorted(self.true | self.predicted)
        }


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
