"""A forecaster's recurrent part: a history in segments, and the whole horizon at once."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.forecast.config import ForecastConfig
from recurra.apps.modelling.parts import Dropout, Linear
from recurra.apps.modelling.sequences import recurrent_layer
from recurra.layers.typing import Tensor

HEADS = 4
LEAST_SPREAD = 0.2  # of `move`


class Estimates(NamedTuple):
    """Each is [batch, steps, targets], standardised. `low` and `high` are the 10% and 90% quantiles."""

    median: Tensor
    mean: Tensor
    low: Tensor
    high: Tensor


class Network(keras.layers.Layer):
    """One sequence of all columns if `together`. If not, one for each target, beside the other inputs.

    A target that drifts is read relative to its last value, in units of `move`, so that it may go far from
    where it was in training. Its interval then grows with its window's deviation.
    """

    def __init__(self, config: ForecastConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        units = config.units
        self.steps = config.steps
        self.segment = config.segment
        self.drifts = config.drifts
        self.move = config.move
        self.targets = np.array(config.target_places)
        self.others = np.setdiff1d(np.arange(len(config.columns)), self.targets)
        self.reads_targets = config.horizon > 0
        self.groups = 1 if config.together else len(self.targets)
        self.width = len(self.targets) // self.groups  # targets in a sequence
        self.segments = math.ceil(config.lookback / self.segment)

        channels = self.width * self.reads_targets + len(self.others)
        self.embed = Linear(self.segment * channels, units, name="embed")
        self.identity = self.add_weight((self.groups, 1, units), "zeros", name="identity")
        self.stack = [
            recurrent_layer(config.cell, units, return_sequences=depth + 1 < config.layers)
            for depth in range(config.layers)
        ]
        for layer in self.stack:
            layer.build((None, self.segments, units))
        self.dropout = Dropout(config.dropout)
        self.head = Linear(2 * units, HEADS * self.width * self.steps, name="head")
        self.head.kernel.assign(tf.zeros(self.head.kernel.shape))
        self.built = True

    def call(self, history: Tensor, training: bool = False, unrolled: bool = False) -> Estimates:
        """`history` is [batch, lookback, columns], standardised and with no gaps."""
        features, anchor, spread = self.encode(history, training, unrolled)
        outputs = self.head(self.dropout(features, training=training))
        median, skew, below, above = (
            tf.transpose(tf.reshape(part, [-1, len(self.targets), self.steps]), (0, 2, 1))
            for part in tf.split(outputs, HEADS, axis=1)
        )
        median = anchor + self.move * median
        return Estimates(
            median,
            median + self.move * skew,
            median - spread * tf.nn.softplus(below),
            median + spread * tf.nn.softplus(above),
        )

    def encode(
        self, history: Tensor, training: bool = False, unrolled: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Features [batch * groups, 2 * units], and the outputs' anchor and spread [batch, 1, targets]."""
        own = tf.gather(history, self.targets, axis=2)
        anchor = own[:, -1:]
        spread = tf.ones_like(own[:, -1:])
        if self.drifts:
            spread = tf.sqrt(tf.nn.moments(own, [1], keepdims=True)[1]) + LEAST_SPREAD * self.move
            own = (own - anchor) / self.move
        parts = [self._in_segments(own, self.groups)] if self.reads_targets else []
        if len(self.others):
            others = self._in_segments(tf.gather(history, self.others, axis=2), 1)
            parts.append(tf.tile(others, [1, self.groups, 1, 1]))
        embedded = tf.nn.relu(self.embed(tf.concat(parts, axis=3)) + self.identity)
        outputs = embedded = tf.reshape(embedded, [-1, self.segments, embedded.shape[-1]])
        for layer in self.stack:
            outputs = _unrolled(layer, outputs) if unrolled else layer.call(outputs, training=training)
        return tf.concat([outputs, embedded[:, -1]], axis=1), anchor, spread

    def _in_segments(self, values: Tensor, groups: int) -> Tensor:
        """[batch, lookback, channels] to [batch, groups, segments, segment * channels / groups]"""
        _, lookback, channels = values.shape
        if spare := self.segments * self.segment - lookback:
            values = tf.pad(values, [(0, 0), (spare, 0), (0, 0)])
        if groups > 1:
            values = tf.transpose(values, (0, 2, 1))
        return tf.reshape(values, [-1, groups, self.segments, self.segment * channels // groups])


def _unrolled(layer: Any, inputs: Tensor) -> Tensor:
    """There are few segments, and LiteRT takes no loop."""
    state = layer.cell.get_initial_state(tf.shape(inputs)[0])
    outputs = []
    for segment in tf.unstack(inputs, axis=1):
        output, state = layer.cell.call(segment, keras.tree.flatten(state))
        outputs.append(output)
    return tf.stack(outputs, axis=1) if layer.return_sequences else output
