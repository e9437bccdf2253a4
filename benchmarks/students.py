"""A student classifier's size and speed, beside its teacher's encoder in ONNX Runtime.

python benchmarks/students.py MODEL [--onnx Xenova/all-MiniLM-L6-v2]
"""

import argparse
import itertools
from pathlib import Path

from harness import DATA, in_own_process, median_seconds, print_table

from recurra.apps.formats import read_labelled

SINGLE_TEXTS = 200
ONNX_BATCHES = (8, 32, 128)


def ours(path, texts):
    from recurra.apps.console.process import set_up_tensorflow

    set_up_tensorflow()
    from recurra.apps.serving.load import Export

    export = Export(path)
    alone = median_seconds(
        lambda: [export.run("serving_default", text=[text]) for text in texts[:SINGLE_TEXTS]]
    )
    together = median_seconds(lambda: list(export.map_texts("serving_default", texts, ["label", "score"])))
    return alone, together, sum(file.stat().st_size for file in export.path.rglob("*"))


def onnx_runtime(name, texts):
    """The tokenizer and the encoder alone, with none of the teacher's own layers."""
    import numpy as np
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    file = hf_hub_download(name, "onnx/model.onnx")
    session = onnxruntime.InferenceSession(file)
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.enable_padding()

    def run(texts, rows):
        for batch in itertools.batched(sorted(texts, key=len), rows, strict=False):
            encoded = tokenizer.encode_batch(batch)
            ids = np.array([each.ids for each in encoded])
            mask = np.array([each.attention_mask for each in encoded])
            session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})

    alone = median_seconds(lambda: run(texts[:SINGLE_TEXTS], 1), least=1)
    together = min(median_seconds(lambda rows=rows: run(texts, rows), least=1) for rows in ONNX_BATCHES)
    return alone, together, Path(file).stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--onnx", default="Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--texts", type=int, default=1000, help="of banking77's test set")
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    queries = read_labelled(arguments.data / "banking77/test.csv")
    texts = [example.text for example in itertools.islice(queries, arguments.texts)]
    results = {
        "the student": in_own_process(ours, arguments.model, texts),
        "the encoder in ONNX Runtime": in_own_process(onnx_runtime, arguments.onnx, texts),
    }
    print_table(
        ["", "one text, ms", "texts/s", "MB"],
        [
            [name, f"{1000 * alone / SINGLE_TEXTS:.2f}", f"{len(texts) / together:,.0f}", f"{size / 1e6:.1f}"]
            for name, (alone, together, size) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
