"""A small task for testing the loop: is the most common token in a list odd or even?

As a script it trains once, with the JSON options in its first argument, and prints the history.
"""

import json
import os
import sys

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.data.split import choose_dev
from recurra.apps.data.store import ExampleStore
from recurra.apps.errors import UserError
from recurra.apps.serving.export import Endpoint, publish
from recurra.apps.training import state
from recurra.apps.training.loop import fit
from recurra.apps.training.run import Run
from recurra.apps.training.settings import Settings
from recurra.apps.training.task import Recipe
from recurra.apps.versions.model_file import MODEL_FILE, save_model

VOCABULARY = 40
RECIPE = Recipe(epochs=4, learning_rate=0.05, batch_tokens=120, averaging=0.3)


@keras.saving.register_keras_serializable("recurra_tests")
class ToyModel(keras.Model):
    def __init__(self, labels=("even", "odd"), dropout=0.2, **kwargs):
        super().__init__(**kwargs)
        self.labels = list(labels)
        self.rate = dropout
        self.table = keras.layers.Embedding(VOCABULARY, 8, name="table")
        self.drop = keras.layers.Dropout(dropout)
        self.head = keras.layers.Dense(len(labels), name="head")
        self.table.build()
        self.head.build((None, 8))
        self.built = True

    def call(self, ids, training=False):
        vectors = self.drop(self.table(ids), training=training) * tf.cast(ids > 0, tf.float32)[..., None]
        return self.head(tf.reduce_sum(vectors, axis=1))

    def get_config(self):
        return super().get_config() | {"labels": self.labels, "dropout": self.rate}


class ToyTask:
    batch_signature = (tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32))
    higher_is_better = False

    def __init__(self, dev, dropout=0.2):
        self.model = ToyModel(dropout=dropout)
        self.dev = dev
        self.noise = dropout / 4

    def collate(self, examples, rng):
        ids, labels = pad(examples)
        return ids * (rng.random(ids.shape) >= self.noise), labels

    def loss(self, ids, labels):
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self.model(ids, training=True))
        return tf.reduce_sum(losses), tf.size(labels)

    def score(self):
        ids, labels = pad(list(self.dev))
        logits = self.model(ids)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        return {"loss": np.mean(losses), "accuracy": np.mean(np.argmax(logits, axis=1) == labels)}


def pad(examples):
    ids = np.zeros((len(examples), max(len(tokens) for tokens, _ in examples)), np.int32)
    for row, (tokens, _) in zip(ids, examples, strict=True):
        row[: len(tokens)] = tokens
    return ids, np.array([label for _, label in examples], np.int32)


def toy_data(count=300, seed=0):
    """Train and dev stores, sorted by label."""
    rng = np.random.default_rng(seed)
    rows = [rng.integers(1, VOCABULARY, 2 * rng.integers(1, 6) + 1) for _ in range(count)]
    examples = sorted(((row, int(np.mean(row % 2) > 0.5)) for row in rows), key=lambda e: e[1])
    store = ExampleStore(examples, size=lambda e: len(e[0]))
    in_dev = choose_dev(store, key=lambda e: e[0])
    return store.where(~in_dev), store.where(in_dev)


def train(out, task_class=ToyTask, recipe=RECIPE, data=None, started=None, **options):
    """Returns the trained task and its history."""
    settings = Settings(out=out, **options).with_defaults(dropout=0.2)
    with Run(settings) as run:
        run.started = run.started if started is None else started
        examples, dev = data or toy_data()
        task = task_class(dev, settings.dropout)
        history = fit(task, examples, recipe, run, dev)
        if run.is_chief:
            save_model(task.model, run.folder / MODEL_FILE)
        if run.is_chief and run.strategy.num_replicas_in_sync > 1:
            inputs = {"ids": task.batch_signature[0]}
            example = {"ids": pad(list(dev))[0]}
            endpoint = Endpoint(lambda ids: {"logits": task.model(ids)}, inputs, example)
            publish(run.out, {"serving_default": endpoint}, {}, check=lambda _: None)
        return task, history


def signalling(number, at_batch):
    """A task that sends its own process a signal, part of the way through."""

    class Signalling(ToyTask):
        batches = 0

        def collate(self, examples, rng):
            self.batches += 1
            if self.batches == at_batch:
                os.kill(os.getpid(), number)
            return super().collate(examples, rng)

    return Signalling


def main(devices=1, signal=None, **options):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_visible_devices([], "GPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * devices)
    state.MIN_CHECKPOINT_SECONDS = 0.0
    state.CHECKPOINT_TIME_SHARE = float("inf")
    try:
        _, history = train(task_class=signalling(*signal) if signal else ToyTask, **options)
    except UserError as error:
        sys.exit(str(error))
    print(json.dumps(vars(history)))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
