"""Writes `layers/__init__.pyi`, from which editors read the options that `help()` shows: python tests/stub.py"""

import inspect
from pathlib import Path
from typing import Any

from recurra import layers

PATH = Path(__file__).parents[1] / "layers/__init__.pyi"
BASE_CLASSES = ("Cell", "CellLayer")
HEAD = """# Written by tests/stub.py, for editors. Each option is declared in its cell or layer.
# ruff: noqa: E501, I001
# fmt: off
from typing import Any
"""


def typed(parameter):
    if parameter.annotation is not parameter.empty:
        return parameter
    is_flag = isinstance(parameter.default, bool)
    return parameter.replace(annotation=bool if is_flag else Any)


def stub_text():
    imports = []
    classes = []
    for name, value in sorted(vars(layers).items()):
        if name.startswith("_") or inspect.ismodule(value):
            continue
        if name in BASE_CLASSES or not getattr(value, "passed_options", dict)():
            imports.append(f"from {value.__module__} import {name} as {name}")
            continue
        signature = inspect.Signature(map(typed, inspect.signature(value).parameters.values()))
        imports.append(f"from {value.__module__} import {name} as _{name}")
        classes.append(f"class {name}(_{name}):\n    def __init__(self, {str(signature)[1:]} -> None: ...\n")
    return "\n".join([HEAD, *imports, "", *classes])


if __name__ == "__main__":
    PATH.write_text(stub_text(), "utf-8")
