"""The one training loop that every app uses. See docs/training.md.

Names load on first use, so the command line can import `Settings` without TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recurra.apps.training.earlier import copy_weights as copy_weights
    from recurra.apps.training.earlier import load_earlier as load_earlier
    from recurra.apps.training.history import History as History
    from recurra.apps.training.loop import fit as fit
    from recurra.apps.training.run import Run as Run
    from recurra.apps.training.settings import Settings as Settings
    from recurra.apps.training.split import split_dev as split_dev
    from recurra.apps.training.store import ExampleStore as ExampleStore
    from recurra.apps.training.task import Recipe as Recipe
    from recurra.apps.training.task import Task as Task

_MODULES = {
    "ExampleStore": "store",
    "History": "history",
    "Recipe": "task",
    "Run": "run",
    "Settings": "settings",
    "Task": "task",
    "copy_weights": "earlier",
    "fit": "loop",
    "load_earlier": "earlier",
    "split_dev": "split",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
