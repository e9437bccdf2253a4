"""Times an app's training step on ready-made batches, and gives a peer the very same ones."""

import contextlib
import tempfile

import numpy as np
from harness import median_seconds

TIMED_BATCHES = 40
SECONDS = 4


@contextlib.contextmanager
def prepared(prepare, *arguments, **settings):
    """An app's task, as the command line would make it, and its run."""
    from recurra.apps.startup import keep_freed_memory
    from recurra.apps.training.run import Run
    from recurra.apps.training.settings import Settings

    keep_freed_memory()
    with tempfile.TemporaryDirectory() as out, Run(Settings(out=out, encoding="utf-8", **settings)) as run:
        yield prepare(run.settings, *arguments), run


def time_steps(task, run):
    """The seconds of a pass over an epoch's first batches, those batches, and the count of trained weights."""
    from recurra.apps.training.batches import Batches
    from recurra.apps.training.step import Step

    step = Step(task, task.recipe, run.strategy)
    order = Batches(np.asarray(task.train.sizes), 0, 0, None, task.recipe.batch_tokens)
    inputs = [step.prepare(task.train, order[index], [index]) for index in range(TIMED_BATCHES)]
    seconds = median_seconds(lambda: [step(batch, 1e-3, 1, 0.0, False) for batch in inputs], SECONDS)
    weights = sum(int(np.prod(weight.shape)) for weight in task.model.trainable_weights)
    return seconds, [batch[1:] for batch in inputs], weights


def listed(batches):
    return [[np.asarray(tensor).tolist() for tensor in batch] for batch in batches]
