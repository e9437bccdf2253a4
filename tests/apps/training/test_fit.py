"""The loop, in this process."""

import dataclasses
import os
import re
import signal
import sys
import time
import types

import keras
import numpy as np
import pytest
from toy_task import RECIPE, ToyTask, signalling, toy_data, train

from recurra.apps.errors import UserError
from recurra.apps.training import checkpoint, loop, state, weights
from recurra.apps.training.run import Run
from recurra.apps.training.settings import Settings
from recurra.apps.training.shelf import Shelf
from recurra.apps.versions.earlier import load_earlier


def same_weights(one, other):
    return all(np.array_equal(a, b) for a, b in zip(one.get_weights(), other.get_weights(), strict=True))


def untimed(history):
    return dataclasses.replace(history, seconds=0, step_seconds=0)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    task, history = train(out)
    return types.SimpleNamespace(out=out, task=task, model=task.model, history=history)


def test_learns_and_keeps_the_best_weights(unbroken):
    history = unbroken.history
    assert history.scores["accuracy"][history.best] >= 0.9
    assert history.score_epochs == [1, 2, 3, 4] and history.tokens == 4 * toy_data()[0].sizes.sum()
    assert history.best == np.argmin(history.scores["loss"])
    assert unbroken.task.score() == {name: values[history.best] for name, values in history.scores.items()}
    assert same_weights(load_earlier(unbroken.out).model, unbroken.model)
    assert (unbroken.out / "run/train.log").read_text().count("dev: loss") == 4


def test_the_seed_decides_the_model(unbroken, tmp_path):
    assert same_weights(train(tmp_path, resume=True)[0].model, unbroken.model)  # no checkpoint yet
    assert not same_weights(train(tmp_path, seed=1)[0].model, unbroken.model)


def test_an_early_best_is_restored_and_the_users_options_win(tmp_path):
    class PeaksEarly(ToyTask):
        higher_is_better = True
        seen = []

        def score(self):
            self.seen.append(self.model.get_weights())
            return {"quality": [1, 5, 2][len(self.seen) - 1]}

    task, history = train(tmp_path, PeaksEarly, epochs=1, batch_size=30)
    assert (history.steps, history.best) == (9, 1)
    np.testing.assert_array_equal(task.model.get_weights()[0], task.seen[1][0])


def test_scoring_the_average_leaves_training_alone(unbroken, tmp_path):
    _, history = train(tmp_path, recipe=dataclasses.replace(RECIPE, averaging=0.0))
    assert history.losses == unbroken.history.losses
    assert history.scores["loss"] != unbroken.history.scores["loss"]


def test_the_average_is_a_moving_one():
    variable = keras.Variable([0.0])
    average = []
    expected = 0.0
    for count, value in enumerate(np.random.default_rng(0).normal(size=40), 1):
        variable.assign([value])
        weights.update_average(average, [variable], count)
        expected += max(1 / 8, 3 / (count + 2)) * (value - expected)
    assert average[0][0] == pytest.approx(expected, abs=1e-5)


def test_resumes_exactly_after_signals_in_training_and_in_scoring(unbroken, tmp_path):
    class StoppedWhileScoring(ToyTask):
        def score(self):
            signal.raise_signal(signal.SIGINT)
            raise AssertionError("Scoring should have been cut short")

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(SystemExit, match="143"):
        train(tmp_path, signalling(signal.SIGTERM, at_batch=25))
    assert 23 <= checkpoint.read(tmp_path / "run/checkpoint.npz")[0]["history"]["steps"] <= 26
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, StoppedWhileScoring, resume=True)
    assert not (tmp_path / "run/model.keras").exists()
    task, history = train(tmp_path, resume=True)
    assert same_weights(task.model, unbroken.model) and untimed(history) == untimed(unbroken.history)
    assert signal.getsignal(signal.SIGINT) is handler


def test_resuming_a_finished_run_trains_no_more(unbroken):
    task, history = train(unbroken.out, type("Untrainable", (ToyTask,), {"loss": None}), resume=True)
    assert same_weights(task.model, unbroken.model) and untimed(history) == untimed(unbroken.history)


def test_resume_names_what_differs(unbroken):
    examples, dev = toy_data()
    for change, message in [
        ({"epochs": 9}, "--epochs was not set and is now 9"),
        ({"seed": 3}, "--seed was 0 and is now 3"),
        ({"data": toy_data(count=200)}, "number of training examples was 270 and is now 180"),
        ({"data": toy_data(seed=1)}, "the training data has changed"),
        ({"data": (examples, toy_data(seed=1)[1])}, "the dev data has changed"),
        ({"task_class": lambda dev, _: ToyTask(dev, 0.5)}, "the model's dropout was 0.2 and is now 0.5"),
        ({"recipe": dataclasses.replace(RECIPE, warmup=0.5)}, "the recipe's warmup"),
    ]:
        with pytest.raises(UserError, match=message):
            train(unbroken.out, resume=True, **change)


def test_a_damaged_or_newer_checkpoint_is_refused(unbroken, tmp_path):
    whole = (unbroken.out / "run/checkpoint.npz").read_bytes()
    path = tmp_path / "checkpoint.npz"
    for damaged in (b"", whole[:-50], whole[:-600] + bytes(8) + whole[-592:].replace(b"best", b"pest")):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="damaged"):
            checkpoint.read(path)
    checkpoint.write(path, 99, {}, {})
    with pytest.raises(UserError, match="has format 99"):
        checkpoint.read(path)


@pytest.mark.parametrize("resume", [False, True])
def test_an_interrupted_run_goes_on_whatever_ran_in_between(unbroken, tmp_path, capsys, resume):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, signalling(signal.SIGINT, 30))
    train(tmp_path, seed=1, epochs=1)
    capsys.readouterr()
    task, _ = train(tmp_path, resume=resume)
    assert re.search(r"Resuming at \d+%, after (28|29|30) steps", capsys.readouterr().err)
    assert same_weights(task.model, unbroken.model)


def test_only_a_few_checkpoints_are_set_aside(tmp_path):
    shelf = Shelf(tmp_path)
    for number in range(6):
        shelf.current.write_text(str(number))
        os.utime(shelf.current, (number, number))
        shelf.take(None)
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["2", "3", "4", "5"]


@pytest.fixture
def earlier_model(tmp_path):
    """Checks that a failed run leaves an earlier run's model as it was, and no partial file."""
    (tmp_path / "run").mkdir()
    (tmp_path / "run/model.keras").write_text("earlier")
    yield
    assert (tmp_path / "run/model.keras").read_text() == "earlier"
    assert not list(tmp_path.glob("run/partial*"))


def test_nan_stops_the_run(tmp_path, earlier_model):
    with pytest.raises(UserError, match="NaN or infinite.*--learning-rate"):
        train(tmp_path, learning_rate=1e30)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("name", ["checkpoint.npz", "model.keras"])
def test_a_full_disk_is_one_clear_error(tmp_path, earlier_model, name):
    os.symlink("/dev/full", tmp_path / f"run/partial-{name}")  # noqa: PTH211
    with pytest.raises(UserError, match="No space left on device"):
        train(tmp_path, epochs=1)


def test_one_run_at_a_time_in_a_folder(tmp_path):
    with Run(Settings(out=tmp_path)), pytest.raises(UserError, match="Another run"):
        train(tmp_path)
    with Run(Settings(out=tmp_path)) as run:
        assert run.is_chief


def test_an_out_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot write to"):
        train(tmp_path / "file")


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_schedule_fits_the_minutes(tmp_path, monkeypatch, interrupted):
    """On a made-up clock, where start-up takes 10 s and a step 1 s."""
    now = [10.0]
    rates = []
    real_step = loop.Step.__call__

    def step(self, inputs, rate, *rest):
        now[0] += 1
        rates.append(rate)
        if interrupted and len(rates) == 20:
            signal.raise_signal(signal.SIGINT)
        return real_step(self, inputs, rate, *rest)

    monkeypatch.setattr(loop.Step, "__call__", step)
    for module in (loop, state):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    options = {"minutes": 2, "epochs": 1000}
    if interrupted:
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path, started=0.0, **options)
    _, history = train(tmp_path, started=now[0] if interrupted else 0.0, resume=True, **options)
    assert 120 - RECIPE.export_seconds <= now[0] <= 120 - RECIPE.export_seconds + 2
    assert max(rates) > 0.95 * RECIPE.learning_rate and rates[-1] < 0.03 * RECIPE.learning_rate
    assert len(history.score_epochs) == RECIPE.scorings


def test_a_budget_used_up_before_training_still_gives_a_model(tmp_path):
    _, history = train(tmp_path, minutes=1e-9, started=time.monotonic() - 5)
    assert history.steps == 2 and (tmp_path / "run/model.keras").exists()
