"""Finds a network's best translations, from ids to ids."""

from typing import Any

import tensorflow as tf

from recurra import layers
from recurra.apps.translate.network import TranslationNetwork
from recurra.layers.typing import State, Tensor

# A translation stops at this many times the length that training would lead one to expect, plus a few pieces.
MOST_STRETCH = 2
SPARE_PIECES = 10


def length_limits(source_pieces: Tensor, length_ratio: float) -> Tensor:
    return tf.cast(tf.cast(source_pieces, tf.float32) * MOST_STRETCH * length_ratio, tf.int32) + SPARE_PIECES


def search(network: TranslationNetwork, ids: Tensor, lengths: Tensor, beam: int) -> tuple[Tensor, Tensor]:
    """For the featuriser's ids: those of the translations, padded, and the mean log-probability of each's."""
    config = network.config
    encoded = network.encode(ids, lengths)
    states = encoded.states or [layer.zero_state(tf.size(lengths)) for layer in network.decoders]
    table = network.output_table()
    by_beam = [-1, beam, config.units]
    by_row = [-1, config.units]

    def step(tokens: Tensor, before: list[State], memories: list[Any]) -> tuple[Tensor, list[State]]:
        after: list[State] = []

        def run(depth: int, x: Tensor) -> Tensor:
            output, state = network.decoders[depth].step(tf.reshape(x, by_row), before[depth])
            after.append(state)
            return tf.reshape(output, by_beam)

        x, _ = network.decode(tf.reshape(tf.gather(table, tokens), by_beam), memories, run)
        return tf.matmul(tf.reshape(x, by_row), table, transpose_b=True), after

    limits = length_limits(lengths - 1, config.length_ratio)
    best = layers.decode(
        step,
        tf.zeros_like(lengths),
        states,
        encoded.memories,
        end_token=0,
        max_length=tf.reduce_max(tf.concat([limits, [1]], 0)),
        limits=limits,
        beam_size=beam,
    )
    return tf.gather(config.outputs, best.tokens[:, 0]), best.scores[:, 0]
