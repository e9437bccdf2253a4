"""Runs the examples in the layers' docstrings."""

import doctest
import importlib
import pkgutil

import keras
import numpy as np
import pytest

from recurra import layers

MODULES = [
    m.name for m in pkgutil.walk_packages(layers.__path__, "recurra.layers.") if ".engine" not in m.name
]


@pytest.mark.parametrize("name", MODULES)
def test_examples(name):
    names = {"np": np, "keras": keras, "ops": keras.ops} | {
        k: v for k, v in vars(layers).items() if k[0].isupper()
    }
    assert doctest.testmod(importlib.import_module(name), extraglobs=names).failed == 0
