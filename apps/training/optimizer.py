"""AdamW with clipping: one compiled pass over the dense weights, and only the touched rows of tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from recurra.apps.training.task import Recipe

EPSILON = 1e-8
MOST_SWEPT_ROWS = 8192  # a batch touches so much of such a table that one pass over all of it is quicker


class _Slot(NamedTuple):
    """One device's copy of a weight and its two moments, and the rules for updating them."""

    variables: tuple[tf.Variable, ...]
    rate_factor: float
    decay: float
    constraint: Any


class AdamW:
    """Holds the moments of `weights`. Make it in the strategy's scope."""

    def __init__(self, weights: Sequence[keras.Variable], recipe: Recipe) -> None:
        for part in recipe.rate_factors:
            if not any(part in weight.path for weight in weights):
                paths = [weight.path for weight in weights]
                raise ValueError(f"Expected each rate factor to match one of {paths}. Received: {part!r}")
        self._weights = weights
        self._recipe = recipe
        self._moments = [[tf.Variable(tf.zeros(w.shape, w.dtype), False) for _ in range(2)] for w in weights]
        self.variables = [moment for pair in self._moments for moment in pair]

    def apply(self, gradients: Sequence[Any], scale: tf.Tensor, rate: Any, step: Any, replica: int) -> Any:
        """Updates one local replica from `gradients * scale`, and returns their norm before clipping.

        Args:
            gradients: For each weight a tensor, `tf.IndexedSlices` or `None`.
            scale: Turns the gradients of a summed loss into those of a mean.
            rate: The learning rate.
            step: Counted from 1.
            replica: Its index among this machine's devices.
        """
        dense: list[tuple[_Slot, tf.Tensor]] = []
        sparse = []
        touched_rows: dict[int, tf.Tensor] = {}  # by the place in `dense`
        for index, gradient in enumerate(gradients):
            slot = self._slot(index, replica)
            is_sparse = isinstance(gradient, tf.IndexedSlices) and slot.constraint is None
            if is_sparse and (height := slot.variables[0].shape[0]) <= MOST_SWEPT_ROWS:
                counts = tf.math.unsorted_segment_sum(
                    tf.ones_like(gradient.indices), gradient.indices, height
                )
                touched_rows[len(dense)] = tf.reshape(
                    counts > 0, [height] + [1] * (gradient.values.shape.rank - 1)
                )
                dense.append((slot, tf.math.unsorted_segment_sum(gradient.values, gradient.indices, height)))
            elif is_sparse:
                rows, places = tf.unique(gradient.indices)
                sparse.append(
                    (slot, rows, tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)))
                )
            elif gradient is not None:
                dense.append((slot, tf.ensure_shape(tf.convert_to_tensor(gradient), slot.variables[0].shape)))

        norm = scale * tf.sqrt(2 * tf.reduce_sum([tf.nn.l2_loss(entry[-1]) for entry in dense + sparse]))
        beta1, beta2 = self._recipe.betas
        clipped_scale = scale * tf.minimum(1.0, self._recipe.clip_norm / norm)
        scalars = (clipped_scale, rate, tf.sqrt(1 - beta2**step) / (1 - beta1**step))

        # XLA reads and writes each weight once. TensorFlow's own Adam op needs two more passes,
        # for clipping and for decay.
        @tf.function(jit_compile=True, autograph=False)
        def update_dense(gradients: list[tf.Tensor], scalars: tuple[tf.Tensor, ...]) -> None:
            for place, ((slot, _), gradient) in enumerate(zip(dense, gradients, strict=True)):
                before = [variable.value() for variable in slot.variables]
                updated = self._updated(slot, before, gradient, *scalars)
                for variable, old, new in zip(slot.variables, before, updated, strict=True):
                    variable.assign(tf.where(touched_rows.get(place, True), new, old), read_value=False)

        update_dense([gradient for _, gradient in dense], scalars)
        for slot, rows, gradient in sparse:
            # A sparse read while the model still holds the table would copy all of it.
            with tf.control_dependencies([norm]):
                touched = [variable.sparse_read(rows) for variable in slot.variables]
            updated = self._updated(slot, touched, gradient, *scalars)
            for variable, value in zip(slot.variables, updated, strict=True):
                tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=rows, updates=value)
            # After a scatter, TensorFlow would copy the whole table each time that Keras reads it.
            tf.raw_ops.DisableCopyOnRead(resource=slot.variables[0].handle)
        return norm

    def _slot(self, index: int, replica: int) -> _Slot:
        weight = self._weights[index]
        copies = tf.distribute.get_strategy().experimental_local_results
        factors = [factor for part, factor in self._recipe.rate_factors.items() if part in weight.path]
        return _Slot(
            variables=tuple(copies(v)[replica] for v in (weight.value, *self._moments[index])),
            rate_factor=factors[0] if factors else 1.0,
            decay=self._recipe.weight_decay if len(weight.shape) > 1 else 0.0,
            constraint=weight.constraint,
        )

    def _updated(
        self,
        slot: _Slot,
        values: list[tf.Tensor],
        gradient: tf.Tensor,
        scale: Any,
        rate: Any,
        correction: Any,
    ) -> tuple[tf.Tensor, ...]:
        (weight, mean, square) = values
        (beta1, beta2) = self._recipe.betas
        rate = rate * slot.rate_factor
        mean = beta1 * mean + ((1 - beta1) * scale) * gradient
        square = beta2 * square + ((1 - beta2) * scale * scale) * tf.square(gradient)
        if slot.decay:
            weight = weight * (1 - rate * slot.decay)
        weight = weight - (rate * correction) * mean * tf.math.rsqrt(square + EPSILON**2)
        return slot.constraint(weight) if slot.constraint else weight, mean, square
