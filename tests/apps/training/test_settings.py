import numpy as np
import pytest

from recurra.apps.errors import UserError
from recurra.apps.training.settings import Settings


def test_defaults_fill_only_what_the_user_left_out():
    settings = Settings(dropout=0.0, units=np.int64(8)).with_defaults(dropout=0.3, units=64, epochs=5)
    assert (settings.dropout, settings.units, settings.epochs) == (0.0, 8, 5)
    assert type(settings.units) is int


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seed", -1),
        ("units", 0),
        ("units", 10**9),
        ("layers", 1.5),
        ("dropout", 1.0),
        ("batch_size", 0),
        ("learning_rate", float("nan")),
        ("epochs", "3"),
        ("minutes", float("inf")),
        ("encoding", "klingon"),
        ("encoding", "base64"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(UserError, match="--" + name.replace("_", "-")):
        Settings(**{name: value})


def test_the_clock_of_a_run_starts_with_its_options():
    settings = Settings()
    assert settings.with_defaults(units=8).started == settings.started
