"""How well a classifier did."""

import heapq
from collections import Counter
from statistics import fmean
from typing import Any

import numpy as np

from recurra.apps.formats import LabelledText
from recurra.apps.metrics import Tally, ratio

CALIBRATION_BINS = 10
MISTAKES_KEPT = 25
LEAST_CHOSEN = 0.5  # the probability from which a multi-label model gives a label


def answer(probabilities: dict[str, float], multi_label: bool) -> dict[str, Any]:
    label = max(probabilities, key=probabilities.__getitem__)
    chosen = (
        {"labels": [name for name, p in probabilities.items() if p >= LEAST_CHOSEN]} if multi_label else {}
    )
    return {"label": label, "score": probabilities[label], **chosen, "probabilities": probabilities}


def chosen_labels(probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """Booleans [texts, classes]."""
    if multi_label:
        return probabilities >= LEAST_CHOSEN
    return np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1, keepdims=True)


class Scores:
    """Takes one answer at a time. With several labels, an answer is right only if it has exactly those."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.pairs: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()  # true, predicted
        self.mistakes: list[tuple[float, str, str, str]] = []  # a heap of score, text, true, predicted
        self.overconfidence = [0.0] * (CALIBRATION_BINS + 1)
        self.claims = 0

    def add(self, example: LabelledText, answer: dict[str, Any]) -> None:
        true = set(example.labels)
        predicted = set(answer.get("labels", [answer["label"]]))
        self.tally.add(true, predicted, true & predicted)
        self.pairs[tuple(sorted(true)), tuple(sorted(predicted))] += 1
        claims = answer["probabilities"] if "labels" in answer else {answer["label"]: answer["score"]}
        for label, probability in claims.items():
            self.overconfidence[int(probability * CALIBRATION_BINS)] += probability - (label in true)
        self.claims += len(claims)
        if true != predicted:
            mistake = (answer["score"], example.text, ", ".join(sorted(true)), ", ".join(sorted(predicted)))
            keep = heapq.heappush if len(self.mistakes) < MISTAKES_KEPT else heapq.heappushpop
            keep(self.mistakes, mistake)

    def summary(self) -> dict[str, float]:
        truths: Counter[tuple[str, ...]] = Counter()
        for (true, _), count in self.pairs.items():
            truths[true] += count
        return {
            "accuracy": ratio(sum(self.pairs[true, true] for true in truths), truths.total()),
            "macro_f1": fmean([row["f1"] for row in self.tally.by_class().values()] or [0.0]),
            "calibration_error": ratio(sum(map(abs, self.overconfidence)), self.claims),
            "majority_baseline": ratio(max(truths.values()), truths.total()),
        }

    def figures(self) -> dict[str, Any]:
        return {"examples": self.pairs.total(), **self.summary(), "per_class": self.tally.by_class()}
