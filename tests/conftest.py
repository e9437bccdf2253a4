import gc
import logging

import pytest

OBJECTS_BETWEEN_COLLECTIONS = 200_000


def pytest_collection_finish():
    """Tracing makes millions of objects, and the collector would keep walking them."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


@pytest.fixture(autouse=True, scope="session")
def own_code_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECURRA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def gpu_in_sight(monkeypatch):
    """TensorFlow reports a GPU, so graphs are traced as for one. Those that hold cuDNN's op cannot be run."""
    import tensorflow as tf
    from keras.src.backend.tensorflow import rnn

    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    for name in ("get_visible_devices", "list_physical_devices"):
        real = getattr(tf.config, name)
        monkeypatch.setattr(
            tf.config, name, lambda kind=None, real=real: real(kind) + [gpu] * (kind != "CPU")
        )
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: {"device_name": "a mock GPU"})
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)


@pytest.fixture
def caplog(caplog, monkeypatch):
    """The command line keeps the project's log to itself, and an earlier test may have run it."""
    monkeypatch.setattr(logging.getLogger("recurra"), "propagate", True)
    return caplog
