"""How a tagger's data was prepared in format 1. A checkpoint from then fits only a model that is made so."""

import re
from collections.abc import Mapping
from itertools import pairwise

from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.text.spacing import GuessedSentence, tagged_sentence


def marks_spans(tags: Mapping[str, int]) -> bool:
    return all(re.fullmatch(r"O|[BIES](-.+)?", tag) for tag in tags) and any(tag[0] in "BI" for tag in tags)


def respelt(sentence: TaggedSentence) -> TaggedSentence:
    """With "de le" in the text for French "du"."""
    if len(set(sentence.spans)) == len(sentence.spans):
        return sentence
    spaces = [before[1] != after[0] for before, after in pairwise(sentence.spans)]
    return GuessedSentence(*tagged_sentence(sentence.tokens, sentence.tags, [*spaces, True]))
