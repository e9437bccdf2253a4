"""Joins a translator's featuriser, network and decoder."""

import tensorflow as tf

from recurra.apps.modelling.bounded import Outputs, in_groups, within_limits
from recurra.apps.text import Subwords
from recurra.apps.translate.decoder import Decoder
from recurra.apps.translate.featuriser import Featuriser
from recurra.apps.translate.network import TranslationNetwork
from recurra.apps.translate.search import search
from recurra.layers.typing import Tensor

BEAM = 4


class Signatures:
    def __init__(self, network: TranslationNetwork) -> None:
        self.subwords = Subwords.from_config(network.config.subwords)
        self.featuriser = Featuriser(self.subwords, network.config.longest)
        self.network = network
        self.decoder = Decoder(self.subwords)

    def translate(self, text: Tensor, beam: int = BEAM) -> Outputs:
        def translated(sentences: Tensor) -> tuple[Outputs, Outputs]:
            ids, log_scores = search(self.network, *self.featuriser.ids(sentences), beam)
            return {"sentences": self.decoder.sentences(ids), "log_scores": log_scores}, {}

        sentences, rows = self.featuriser.sentences(within_limits(text))
        best, _ = in_groups(translated, sentences)
        return self.decoder.answers(best["sentences"], best["log_scores"], rows, tf.size(text))

    def translate_greedily(self, text: Tensor) -> Outputs:
        return self.translate(text, beam=1)
