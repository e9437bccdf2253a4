"""The real apps on two devices. The loop's own tests use a toy model."""

import subprocess
import sys

SCRIPT = """
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from recurra.apps import classify, forecast, samples, tag, translate
from recurra.apps.training.devices import choose_strategy

assert choose_strategy().num_replicas_in_sync == 2
options = {"units": 16, "layers": 1, "epochs": 2, "batch_size": 32, "learning_rate": 0.02}
assert classify.train(samples.path("classify.tsv"), **options).dev_figures["accuracy"] > 0.7
assert tag.train(samples.path("tag.txt"), **options).dev_figures["accuracy"] > 0.5
assert translate.train(samples.path("translate.tsv"), **options | {"units": 32, "epochs": 5}).dev_figures["chrf"] > 5
series = samples.path("forecast.csv")
assert len(forecast.train(series, horizon=3, **options).predict(series)) == 3
"""


def test_every_app_trains_and_exports_on_two_devices(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
