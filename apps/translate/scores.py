"""BLEU and chrF, from sacreBLEU."""

import functools
import logging
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

# Each script's letters, the share of a text that marks it, and sacreBLEU's tokenizers for it, best first.
_SCRIPTS = [
    (re.compile("[\u3040-\u30ff]"), 0.1, ("ja-mecab", "char")),
    (re.compile("[\uac00-\ud7a3]"), 0.2, ("ko-mecab", "13a")),
    (re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"), 0.1, ("char",)),  # Thai to Khmer
    (re.compile("[\u3400-\u9fff]"), 0.2, ("zh",)),
]
SAMPLED_REFERENCES = 1000


def tokenizer_for(references: Sequence[str]) -> str:
    """sacreBLEU's own choice, if it is installed. Other scripts with no spaces are scored by the character."""
    text = "".join(references[:SAMPLED_REFERENCES])
    for letters, share, tokenizers in _SCRIPTS:
        if len(letters.findall(text)) > share * len(text):
            return next(filter(_is_installed, tokenizers))
    return "13a"


@functools.cache
def _is_installed(tokenizer: str) -> bool:
    from sacrebleu.metrics import BLEU

    try:
        BLEU(tokenize=tokenizer)
    except RuntimeError:
        return False
    return True


def corpus_scores(translations: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    from sacrebleu.metrics import BLEU, CHRF

    if changed := sum(not unicodedata.is_normalized("NFC", reference) for reference in references):
        logging.getLogger("recurra").warning(
            f"Normalised {changed:,} of {len(references):,} references to NFC, as the translations are. "
            "sacreBLEU's own command would score them as they stand."
        )
    references = [unicodedata.normalize("NFC", reference) for reference in references]
    metrics = {"bleu": BLEU(tokenize=tokenizer_for(references), force=True), "chrf": CHRF()}
    scores = {name: metric.corpus_score(translations, [references]).score for name, metric in metrics.items()}
    return scores | {f"{name}_signature": str(metric.get_signature()) for name, metric in metrics.items()}
