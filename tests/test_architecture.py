"""Imports go one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
APPS = {path.parent.name for path in ROOT.glob("apps/*/commands.py")}
# A part of `apps/` may import only from the levels after its own.
LEVELS = [
    {"__main__"},
    {"cli"},
    {"demo"},
    APPS,
    {"compare"},
    {"console", "pipes", "predictor"},
    {"training"},
    {"modelling"},
    {"serving"},
    {"text", "samples"},
    {"formats"},
    {"__init__", "errors", "format_version", "metrics", "startup"},
]
LEVEL = {part: level for level, parts in enumerate(LEVELS) for part in parts}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            for alias in node.names:
                name = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if name[:2] == ["recurra", "apps"]:
                    yield name[2]


def test_layers_never_import_the_apps():
    assert not [path for path in ROOT.glob("layers/**/*.py") if any(imported_parts(path))]


def test_a_part_of_the_apps_imports_only_those_below_it():
    for path in ROOT.glob("apps/**/*.py"):
        own = path.relative_to(ROOT / "apps").parts[0].removesuffix(".py")
        level = 0 if path.name == "__main__.py" else LEVEL[own]
        assert not {part for part in imported_parts(path) if part != own and LEVEL[part] <= level}, path
