import keras
import numpy as np
import pytest
import tensorflow as tf
from toy_task import ToyTask, toy_data

from recurra.apps.training.optimizer import AdamW
from recurra.apps.training.step import Step
from recurra.apps.training.task import Recipe


def test_matches_a_numpy_adamw_that_updates_only_touched_rows():
    rng = np.random.default_rng(0)
    shapes = {"kernel": (4, 3), "bias": (3,), "bounded": (3,), "table": (9, 2), "unused": (2, 2)}
    expected = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    weights = [keras.Variable(values, dtype="float32", name=name) for name, values in expected.items()]
    weights[2].constraint = keras.constraints.NonNeg()
    recipe = Recipe(betas=(0.8, 0.95), weight_decay=0.3, clip_norm=2.0, rate_factors={"table": 4.0})
    optimizer = AdamW(weights, recipe)

    @tf.function(autograph=False)
    def apply(dense, rows, values, step):
        return optimizer.apply([*dense, tf.IndexedSlices(values, rows), None], tf.constant(0.5), 0.1, step, 0)

    means, squares = ({name: np.zeros(shape) for name, shape in shapes.items()} for _ in range(2))
    for step, spread in enumerate([3, 0.1, 2, 0.2], 1):  # clipped every other step
        rows = np.array([step, 7, step], np.int32)
        *dense, values = (rng.normal(0, spread, s).astype("f") for s in [(4, 3), (3,), (3,), (3, 2)])
        table = np.zeros(shapes["table"])
        np.add.at(table, rows, values)
        norm = 0.5 * np.sqrt(sum(np.sum(gradient**2) for gradient in [*dense, table]))
        assert float(apply(dense, rows, values, tf.constant(float(step)))) == pytest.approx(norm, rel=1e-5)
        for name, gradient in zip(shapes, [*dense, table], strict=False):
            at, rate = (np.unique(rows), 0.4) if name == "table" else (slice(None), 0.1)
            gradient = 0.5 * gradient[at] * min(1, 2 / norm)
            means[name][at] = 0.8 * means[name][at] + 0.2 * gradient
            squares[name][at] = 0.95 * squares[name][at] + 0.05 * gradient**2
            change = means[name][at] / (1 - 0.8**step) / np.sqrt(squares[name][at] / (1 - 0.95**step))
            expected[name][at] -= rate * (change + 0.3 * (gradient.ndim == 2) * expected[name][at])
        expected["bounded"] = np.maximum(expected["bounded"], 0)
    for weight in weights:
        np.testing.assert_allclose(weight.numpy(), expected[weight.name], atol=1e-5)


def test_a_step_does_not_copy_the_embedding_table():
    examples, dev = toy_data()
    task = ToyTask(dev)
    step = Step(task, Recipe(), tf.distribute.get_strategy())
    addresses = []
    for count in range(1, 41):
        step(step.prepare(examples, np.arange(200), [count]), 0.01, count, 0.0, False)
        first, second = (np.asarray(task.model.table.embeddings.value.value()) for _ in range(2))
        assert np.shares_memory(first, second)
        addresses.append(first.ctypes.data)
        del first, second
    assert np.count_nonzero(np.diff(addresses)) <= 4


def test_a_rate_factor_that_matches_nothing_is_an_error():
    with pytest.raises(ValueError, match="'tabel'"):
        AdamW([keras.Variable([1.0], name="table")], Recipe(rate_factors={"tabel": 2.0}))


def test_rate_rises_then_falls_to_zero():
    rates = [Recipe(learning_rate=2.0, warmup=0.2).rate_at(p) for p in (0, 0.1, 0.2, 0.6, 1)]
    assert rates == pytest.approx([0, 1, 2, 1, 0])
