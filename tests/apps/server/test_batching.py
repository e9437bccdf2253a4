import asyncio
import copy
import threading

import numpy as np
import pytest
import tensorflow as tf

from recurra.apps.server.batching import Batcher
from recurra.apps.serving.limits import BATCH_BYTES
from recurra.apps.serving.load import Export


def ask_together(export, requests):
    """The answers to requests that arrive at once, and the batches that ran."""
    batches = []
    runner = export.runner

    def recording(*arguments):
        return lambda inputs: batches.extend(inputs.values()) or runner(*arguments)(inputs)

    export = copy.copy(export)
    export.runner = recording
    batcher = Batcher(export, "serving_default")

    async def ask():
        return await asyncio.gather(*map(batcher.predict, requests), return_exceptions=True)

    return asyncio.run(ask()), batches


def texts(*values):
    return {"text": np.array([value.encode() for value in values], object)}


def test_requests_share_a_batch_and_get_what_they_would_alone(models):
    export = Export(models / "tag")
    requests = [texts("a"), texts("b c d e f", "g"), texts("h i", "j k l")]
    answers, batches = ask_together(export, requests)
    assert len(batches) == 1
    np.testing.assert_equal(answers, [export.run("serving_default", **request) for request in requests])


def test_a_large_request_runs_in_bounded_parts(models):
    export = Export(models / "tag")
    request = texts(*(" ".join([str(i)] * (1 + i % 70)) for i in range(300)))
    (answer,), batches = ask_together(export, [request])
    assert max(len(batch) * max(map(len, batch)) for batch in batches) <= BATCH_BYTES
    np.testing.assert_equal(answer, export.run("serving_default", **request))


def test_a_bad_request_fails_alone(models):
    answers, _ = ask_together(Export(models / "classify"), [texts("a"), texts("poison"), texts("abcd")])
    assert isinstance(answers[1], tf.errors.InvalidArgumentError)
    assert [answers[i]["probabilities"][0, 1] for i in (0, 2)] == pytest.approx([1 / 16, 4 / 16])


def test_other_peoples_models_are_not_batched(models):
    answers, _ = ask_together(
        Export(models / "foreign"), [{"x": np.float32([1, 3])}, {"x": np.float32([90])}]
    )
    assert [answer["y"].tolist() for answer in answers] == [[-1, 1], [0]]


def test_no_request_has_to_make_a_runner(models):
    export = Export(models / "translate")
    batcher = Batcher(export, "serving_default")
    export._make_runner = None
    answer = asyncio.run(batcher.predict(texts("x" * 90_000)))
    assert len(answer["translation"][0]) == 90_000


def test_a_short_request_does_not_wait_for_long_ones(models):
    export = Export(models / "translate")
    release = threading.Event()
    runner = export.runner
    export.runner = lambda *arguments: (
        lambda inputs: (len(inputs["text"][0]) < 10 or release.wait(60)) and runner(*arguments)(inputs)
    )
    batcher = Batcher(export, "serving_default")

    async def ask():
        sizes = [5000, 90_000] * 10
        long = asyncio.gather(*(batcher.predict(texts("x" * size)) for size in sizes))
        await asyncio.sleep(0.05)
        try:
            short = await asyncio.wait_for(batcher.predict(texts("a")), 30)
        finally:
            release.set()
        assert [len(answer["translation"][0]) for answer in await long] == sizes
        return short

    assert asyncio.run(ask())["translation"].tolist() == [b"A"]
