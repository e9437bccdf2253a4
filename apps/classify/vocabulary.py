"""The subwords that a new classifier reads, and any table that it starts from."""

import numpy as np

from recurra.apps.classify.options import Options
from recurra.apps.modelling.embeddings import pretrained_table, student_table
from recurra.apps.teaching import teacher_table
from recurra.apps.text import Subwords

PIECES_A_ROOT_CHARACTER = 4  # the vocabulary grows with the square root of the text
LEAST_PIECES = 500
MOST_PIECES = 20_000
STUDENT_WIDTH = 128


def choose_vocabulary(options: Options, format: int, texts: list[str]) -> tuple[Subwords, np.ndarray | None]:
    if options.pretrained:
        return pretrained_table(options.pretrained, texts, format)
    if name := teacher_table(options):
        return student_table(name, texts, STUDENT_WIDTH)
    size = PIECES_A_ROOT_CHARACTER * sum(map(len, texts)) ** 0.5
    size = int(np.clip(size, LEAST_PIECES, MOST_PIECES))
    return Subwords.learn(texts, size, lowercase=True, keep_rare=format == 1), None
