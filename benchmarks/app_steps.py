"""Times an app's training step on ready-made batches, and gives a peer the very same ones."""

import contextlib
import importlib
import tempfile

import numpy as np
from harness import median_seconds

TIMED_BATCHES = 40
SECONDS = 4


@contextlib.contextmanager
def prepared(app, *arguments, **options):
    """An app's task, as the command line would make it, and its run."""
    from recurra.apps.console.process import keep_freed_memory
    from recurra.apps.training.run import Run

    keep_freed_memory()
    options_class = importlib.import_module(f"recurra.apps.{app}.options").Options
    prepare = importlib.import_module(f"recurra.apps.{app}.preparation").prepare
    with tempfile.TemporaryDirectory() as out, Run(options_class(*arguments, out=out, **options)) as run:
        yield prepare(run.settings, run.format), run


def time_steps(task, run):
    """The seconds of a pass over an epoch's first batches, those batches, and the count of trained weights."""
    from recurra.apps.data.batches import Batches
    from recurra.apps.training.step import Step

    step = Step(task, task.recipe, run.strategy)
    order = Batches(np.asarray(task.train.sizes), 0, 0, None, task.recipe.batch_tokens)
    inputs = [step.prepare(task.train, order[index], [index]) for index in range(TIMED_BATCHES)]
    seconds = median_seconds(lambda: [step(batch, 1e-3, 1, 0.0, False) for batch in inputs], SECONDS)
    weights = sum(int(np.prod(weight.shape)) for weight in task.model.trainable_weights)
    return seconds, [batch[1:] for batch in inputs], weights


def listed(batches):
    return [[np.asarray(tensor).tolist() for tensor in batch] for batch in batches]
