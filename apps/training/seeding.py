"""A run's random seed, which leaves the caller's own generators as they were."""

import contextlib
import random
from collections.abc import Iterator

import keras
from keras.src.backend.common import global_state
from keras.src.random import seed_generator


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras seeds its initialisers from Python's generator, and its ops with no seed from one of its own."""
    python_state = random.getstate()
    keras_generator = global_state.get_global_attribute(seed_generator.GLOBAL_SEED_GENERATOR)
    random.seed(seed)
    global_state.set_global_attribute(seed_generator.GLOBAL_SEED_GENERATOR, None)
    try:
        yield
    finally:
        random.setstate(python_state)
        global_state.set_global_attribute(seed_generator.GLOBAL_SEED_GENERATOR, keras_generator)


def shared_seed_state() -> keras.Variable:
    """That of Keras's own generator, for a checkpoint."""
    return seed_generator.global_seed_generator().state
