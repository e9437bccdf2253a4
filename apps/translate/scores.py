"""BLEU and chrF, from sacreBLEU."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff]"
)  # Thai to Khmer, and kana


def tokenizer_for(references: Sequence[str]) -> str:
    """Scripts with no spaces are scored by the character."""
    text = "".join(references[:1000])
    if len(_OTHER_UNSPACED.findall(text)) > len(text) / 10:
        return "char"
    return "zh" if len(_HAN.findall(text)) > len(text) / 5 else "13a"


def corpus_scores(translations: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    from sacrebleu.metrics import BLEU, CHRF

    references = [unicodedata.normalize("NFC", reference) for reference in references]
    metrics = {"bleu": BLEU(tokenize=tokenizer_for(references), force=True), "chrf": CHRF()}
    scores = {name: metric.corpus_score(translations, [references]).score for name, metric in metrics.items()}
    return scores | {f"{name}_signature": str(metric.get_signature()) for name, metric in metrics.items()}
