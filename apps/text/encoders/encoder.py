"""A pretrained encoder, from text to vectors."""

import shutil
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.format_version import FORMAT_VERSION
from recurra.apps.text.encoders.architectures import read_architecture, read_weights
from recurra.apps.text.encoders.tokenizers import Unigram, WordPiece
from recurra.apps.text.encoders.transformer import Transformer
from recurra.apps.text.encoders.windows import windows_over
from recurra.apps.text.hub import ModelFiles
from recurra.apps.text.huggingface import read_vocabulary
from recurra.layers.typing import Tensor

AVERAGED_LAYERS = 4  # the last ones
MOST_WINDOW_TOKENS = 512  # attention's memory grows with its square
SPELT_CHARACTERS = 200  # of one of a tagger's tokens
KEPT_FOLDER = "encoder"


class Encoded(NamedTuple):
    states: Tensor  # [pieces, width]
    lengths: Tensor  # the pieces of each text
    summaries: Tensor  # [texts, width]: the last layer's mean, which sentence encoders are trained for


class Encoder:
    """Reads a hub name or a folder. `option` is the one that named it, for messages."""

    def __init__(self, name: str | Path, option: str = "--encoder") -> None:
        files = ModelFiles(name, option)
        if Path(files.name).is_file():
            raise UserError(f"{files.label}: name the model's folder, which holds its vocabulary too.")
        with files.explaining_errors():
            architecture = read_architecture(files)
            vocabulary = read_vocabulary(files, FORMAT_VERSION)
            self.tokenizer = WordPiece(vocabulary) if vocabulary.scores is None else Unigram(vocabulary)
            self.transformer = Transformer(architecture, read_weights(files))
        if max(vocabulary.rows.values()) >= self.transformer.rows:
            raise UserError(f"{files.label}: its tokenizer has more pieces than its weights have rows.")
        self.name = Path(files.name).name
        self.width = self.transformer.width
        self._files = files

    def keep(self, folder: Path) -> None:
        """Copies its files, so that `--from` needs neither the hub nor the folder that they came from."""
        (folder / KEPT_FOLDER).mkdir()
        for name, path in self._files.used.items():
            shutil.copyfile(path, folder / KEPT_FOLDER / name)

    def texts(self, text: Tensor) -> Encoded:
        return self._encoded(*self.tokenizer(text))

    def words(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """[tokens, width], for sentences of `lengths` tokens. Each is the mean of its pieces, if it has any."""
        ids, counts = self.tokenizer(tf.strings.substr(tokens, 0, SPELT_CHARACTERS, "UTF8_CHAR"))
        sentences = tf.repeat(tf.range(tf.size(lengths)), lengths)
        states = self._encoded(ids, tf.math.unsorted_segment_sum(counts, sentences, tf.size(lengths))).states
        owners = tf.repeat(tf.range(tf.size(tokens)), counts)
        return tf.math.unsorted_segment_mean(states, owners, tf.size(tokens))

    def _encoded(self, ids: Tensor, lengths: Tensor) -> Encoded:
        most_tokens = min(self.transformer.most_tokens, MOST_WINDOW_TOKENS)
        windows = windows_over(ids, lengths, most_tokens, self.tokenizer.opening, self.tokenizer.closing)
        layers = self.transformer(windows.ids, windows.lengths)[-AVERAGED_LAYERS:]
        states = tf.gather(tf.add_n(layers), windows.chosen) / len(layers)
        return Encoded(
            states, lengths, tf.math.unsorted_segment_mean(layers[-1], windows.rows, tf.size(lengths))
        )
