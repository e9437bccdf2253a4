"""Imports go one way, apps keep to the layers' public names, and the docs' picture is the folder tree."""

import ast
import re
from pathlib import Path

from recurra import layers

ROOT = Path(__file__).parents[1]
APPS = {path.parent.name for path in ROOT.glob("apps/*/commands.py")}
# A part of `apps/` may import only from the levels after its own.
LEVELS = [
    {"__main__"},
    {"cli"},
    {"demo"},
    APPS,
    {"teaching"},
    {"console", "pipeline", "server"},
    {"predictor", "reports", "versions"},
    {"training"},
    {"data"},
    {"modelling"},
    {"serving"},
    {"text", "samples"},
    {"formats"},
    {"files", "format_version"},
    {"__init__", "errors", "metrics", "progress"},
]
LEVEL = {part: level for level, parts in enumerate(LEVELS) for part in parts}
PUBLIC_MODULES = {"flat", "ridge", "trees", "typing"}


def nodes(path):
    return ast.walk(ast.parse(path.read_text("utf-8")))


def imported(path, package):
    """The names that a file imports from one of the two packages, split at their dots."""
    for node in nodes(path):
        if isinstance(node, ast.ImportFrom | ast.Import):
            for alias in node.names:
                name = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if name[:2] == ["recurra", package] and name[2:]:
                    yield name[2:]


def test_layers_never_import_the_apps():
    assert not [path for path in ROOT.glob("layers/**/*.py") if any(imported(path, "apps"))]


def test_a_part_of_the_apps_imports_only_those_below_it():
    for path in ROOT.glob("apps/**/*.py"):
        own = path.relative_to(ROOT / "apps").parts[0].removesuffix(".py")
        level = 0 if path.name == "__main__.py" else LEVEL[own]
        assert not {part for part, *_ in imported(path, "apps") if part != own and LEVEL[part] <= level}, path


def test_apps_use_only_the_layers_public_names():
    public = {name for name, value in vars(layers).items() if callable(value)}
    for path in ROOT.glob("apps/**/*.py"):
        for first, *rest in imported(path, "layers"):
            assert first in (PUBLIC_MODULES if rest else public) and len(rest) <= 1, (path, first)
        attributes = (node for node in nodes(path) if isinstance(node, ast.Attribute))
        assert {a.attr for a in attributes if ast.unparse(a.value) == "layers"} <= public, path


def test_every_app_has_the_same_parts():
    for app in APPS:
        for part in ("options", "config", "featuriser", "network", "decoder", "signatures", "task"):
            assert (ROOT / "apps" / app / f"{part}.py").is_file(), (app, part)


def test_the_architecture_page_shows_the_folders():
    picture = re.search(r"```\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.S)[1]
    shown = set()
    parents = []
    for indent, name in re.findall(r"^( *)(\w+)/", picture, re.M):
        parents[len(indent) // 2 :] = [name]
        shown.add("/".join(parents))
    folders = (
        path.parent.relative_to(ROOT)
        for top in ("apps", "layers")
        for path in ROOT.glob(f"{top}/**/__init__.py")
    )
    assert shown == {folder.as_posix() for folder in folders}


def test_the_source_has_one_assignment_a_line():
    for path in (*ROOT.glob("apps/**/*.py"), *ROOT.glob("layers/**/*.py")):
        for node in nodes(path):
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
                assert not isinstance(node.value, ast.Tuple), (path, node.lineno)
