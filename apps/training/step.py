"""One training step: gradients on every replica, summed, clipped and applied."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from recurra.apps.data.store import Examples
from recurra.apps.errors import UserError
from recurra.apps.training.optimizer import AdamW
from recurra.apps.training.task import Recipe, Task


class Outcome(NamedTuple):
    """What a step returns. It is the same on every worker, so that they all take the same decisions."""

    loss: float
    terms: float
    clock: float
    stop: float
    gradient_norm: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss + self.gradient_norm)


def diverged(what: str, steps: int, recipe: Recipe) -> UserError:
    return UserError(
        f"Training stopped after {steps} steps: {what} became NaN or infinite. "
        f"Nothing was published. Try a --learning-rate below {recipe.learning_rate:g}."
    )


class Step:
    """The traced step. A batch is shared out among the replicas, so their number does not change it."""

    def __init__(self, task: Task, recipe: Recipe, strategy: tf.distribute.Strategy) -> None:
        self._task = task
        self._strategy = strategy
        self._weights = task.model.trainable_weights
        self.optimizer = AdamW(self._weights, recipe)
        self._devices = strategy.extended.worker_devices if strategy.num_replicas_in_sync > 1 else [None]
        ids = strategy.experimental_distribute_values_from_function(lambda c: c.replica_id_in_sync_group)
        self._replica_ids = [int(i) for i in strategy.experimental_local_results(ids)]

        known = len(task.model.variables)
        share = [tf.TensorSpec([], tf.float32), *task.batch_signature]
        self._function = tf.function(self._step, autograph=False).get_concrete_function(
            tf.TensorSpec([4], tf.float32), [share] * len(self._devices)
        )
        if len(task.model.variables) != known:
            raise ValueError("Expected a built model. Received one that made more weights when called.")

    def prepare(self, examples: Examples, indices: np.ndarray, entropy: Sequence[int]) -> list[tf.Tensor]:
        """The inputs of this machine's replicas: for each, whether it takes part, then its batch."""
        tensors = []
        for replica in self._replica_ids:
            mine = indices[replica :: self._strategy.num_replicas_in_sync].tolist()
            rng = np.random.default_rng([*entropy, replica + 1])
            batch = self._task.collate([examples[i] for i in mine or indices[-1:].tolist()], rng)
            tensors.append(tf.constant(float(bool(mine))))
            for values, spec in zip(batch, self._task.batch_signature, strict=True):
                tensors.append(tf.constant(values, spec.dtype))
        return tensors

    def __call__(self, inputs: list[tf.Tensor], rate: float, step: int, clock: float, stop: bool) -> Outcome:
        """Trains on prepared inputs. `clock` comes back averaged over the workers, and `stop` summed."""
        scalars = tf.constant(np.array([rate, step, clock / self._strategy.num_replicas_in_sync, stop], "f"))
        # The public call checks and rebinds every argument, each time.
        outcome = self._function._call_flat([scalars, *inputs], self._function.captured_inputs)
        return Outcome(*outcome.numpy().tolist())

    def _step(self, scalars: tf.Tensor, shares: list[list[tf.Tensor]]) -> tf.Tensor:
        rate, step, clock, stop = tf.unstack(scalars)
        share = self._strategy.experimental_distribute_values_from_function(
            lambda context: shares[self._replica_ids.index(context.replica_id_in_sync_group)]
        )
        results = self._strategy.run(self._summed_gradients, args=(clock, stop, *share))
        outcomes = []
        for replica, (totals, gradients) in enumerate(self._strategy.experimental_local_results(results)):
            with tf.device(self._devices[replica]):
                scale = tf.math.divide_no_nan(1.0, totals[1])
                in_order = [gradients.get(index) for index in range(len(self._weights))]
                norm = self.optimizer.apply(in_order, scale, rate, step, replica)
                outcomes.append(tf.concat([totals, [norm]], axis=0))
        return outcomes[0]

    def _summed_gradients(self, clock: Any, stop: Any, takes_part: Any, *batch: Any) -> Any:
        with tf.GradientTape() as tape:
            loss, count = (takes_part * tf.cast(x, tf.float32) for x in self._task.loss(*batch))
        gradients = tape.gradient(loss, [weight.value for weight in self._weights])
        results = (
            tf.stack([loss, count, clock, stop]),
            {i: g for i, g in enumerate(gradients) if g is not None},
        )
        if self._strategy.num_replicas_in_sync == 1:
            return results
        return tf.distribute.get_replica_context().all_reduce("sum", results)
