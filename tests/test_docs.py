"""Runs each page's Python examples in order, as a reader would."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if examples(page)]


def test_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # one folder for all, as later pages use what earlier ones trained
    for page in PAGES:
        names = {}
        for example in examples(page):
            exec(compile(example, page.name, "exec"), names)
    assert {"classify", "tag", "translate"} <= {
        model.parent.name for model in tmp_path.glob("saved_models/*/1")
    }


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
