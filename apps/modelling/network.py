"""The base of the apps' networks: every weight of a model, from numbers to numbers."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import keras
import tensorflow as tf

from recurra.apps.modelling.config import Config


@contextlib.contextmanager
def in_float32() -> Iterator[None]:
    """The apps' models compute in float32, whatever policy the caller has set for its own."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)


class StoredNetwork(keras.Model):
    """It is made, whole and built, from its config.

    `model.keras` finds each weight by the names of the attributes and classes above it, and a checkpoint by its
    place in order. Changing either needs a new format.
    """

    config_class: ClassVar[type[Config]]

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.built = True

    def get_config(self) -> dict[str, Any]:
        # As text, so that Keras reads nothing into users' labels.
        return {"json": json.dumps(self.config.to_dict())}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        with in_float32():
            return cls(cls.config_class.from_dict(json.loads(config["json"])))

    def for_export(self) -> Self:
        """A copy for a CPU, with the weights as they are now. It is not to be trained."""
        with tf.device("CPU"), in_float32():
            copy = type(self)(self.config)
            copy.set_weights(self.get_weights())
        copy.finalise()
        return copy

    def finalise(self) -> None:
        """Readies any shortcut that needs weights which no longer change."""
