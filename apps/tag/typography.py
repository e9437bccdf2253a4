"""Retypes sentences for the segmenter. Many corpora space out every token, and real text does not."""

import re

import numpy as np

from recurra.apps.formats import TaggedSentence

KEPT_SHARE = 0.5  # of the sentences that may need retyping
_NO_SPACE_BEFORE = re.compile(r"[.,;:!?…%)\]}”»]+|n['’]t|['’]\w{1,2}")
_NO_SPACE_AFTER = re.compile(r"[(\[{“«¿¡$£€]")
_HAN_OR_KANA = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


def as_typed(sentence: TaggedSentence, rng: np.random.Generator) -> tuple[str, list[int]]:
    """The text, and where its tokens start."""
    spans = list(dict.fromkeys(sentence.spans))  # the words of French "du" share one
    forms = [sentence.text[start:end] for start, end in spans]
    spaced = len(sentence.text) == len(" ".join(forms))
    if not (spaced or _HAN_OR_KANA.search(sentence.text)) or rng.random() < KEPT_SHARE:
        return sentence.text, [start for start, _ in spans]
    text = ""
    starts = []
    quoted = False
    previous = ""
    previous_end = 0
    for token, (start, end) in zip(forms, spans, strict=True):
        touches = (
            _NO_SPACE_BEFORE.fullmatch(token)
            or _NO_SPACE_AFTER.fullmatch(previous)
            or (quoted and '"' in (token, previous))
            or _HAN_OR_KANA.search(previous[-1:] + token[:1])
        )
        text += " " if start > previous_end and not touches else ""
        starts.append(len(text))
        text += token
        quoted = quoted != (token == '"')
        previous = token
        previous_end = end
    return text, starts
