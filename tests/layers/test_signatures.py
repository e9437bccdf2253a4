"""`help()` and editors show every option of a layer."""

import inspect
import pydoc

import keras
import pytest
import stub

from recurra import layers

WITH_OPTIONS = [kind for kind in vars(layers).values() if getattr(kind, "passed_options", dict)()]


def defaults(kind):
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


@pytest.mark.parametrize("name", ["LSTM", "GRU", "SimpleRNN"])
def test_keras_arguments_show_in_their_order_with_their_defaults(name):
    theirs = inspect.signature(getattr(keras.layers, name).__init__).parameters
    expected = [(n, each.default) for n, each in theirs.items() if n not in ("self", "kwargs")]
    assert list(defaults(getattr(layers, name)).items())[: len(expected)] == expected


@pytest.mark.parametrize("kind", [k for k in WITH_OPTIONS if k not in (layers.Cell, layers.CellLayer)])
def test_what_is_shown_is_what_a_layer_takes_and_defaults_to(kind):
    shown = {name: value for name, value in defaults(kind).items() if value is not inspect.Parameter.empty}
    keras.utils.set_random_seed(0)
    spelt_out = kind(8, name="a", **shown).get_config()
    keras.utils.set_random_seed(0)
    assert spelt_out == kind(8, name="a").get_config()


def test_help_shows_own_options_and_leaves_out_those_with_no_effect():
    assert "beta=1.0" in pydoc.render_doc(layers.JANET)
    assert "recurrent_activation" not in defaults(layers.SimpleRNN)
    assert defaults(layers.TreeLSTM)["inner_inputs"] is True
    assert defaults(layers.EchoState)["leak"] == 0.5


def test_a_users_own_cell_and_constructor_show_too():
    class Scaled(layers.Cell):
        options = {"scale": 2.0}

    class Fixed(layers.LSTM):
        def __init__(self, width):
            super().__init__(width)

    assert defaults(Scaled)["scale"] == 2.0
    assert list(defaults(Fixed)) == ["width"]


def test_the_stub_for_editors_is_current():
    assert stub.PATH.read_text("utf-8") == stub.stub_text(), "Run `python tests/stub.py`."
