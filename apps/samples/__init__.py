"""Small data for `recurra demo`: classify.tsv, tag.txt, translate.tsv and forecast.csv."""

from pathlib import Path

# Sentences to try the trained models on. None of them is in the samples.
UNSEEN = {
    "classify": [
        "My parcel has still not arrived, where is it?",
        "I forgot my password and cannot log in",
        "Why was my card charged twice this month?",
    ],
    "tag": [
        "The old farmer quickly painted a small boat.",
        "She will visit Paris with her brother.",
        "We didn't find the keys in the garden.",
    ],
    "translate": [
        "My sister wants to buy a new computer.",
        "We are going to the library tomorrow.",
        "Does your teacher like drinking tea?",
    ],
}


def path(name: str) -> Path:
    """The sample with a file name, such as "classify.tsv"."""
    return Path(__file__).with_name(name)
