import re
from html.parser import HTMLParser

import numpy as np

from recurra.apps.training.charts import Heatmap, LineChart, Table
from recurra.apps.training.history import History
from recurra.apps.training.report import write_report

HOSTILE = '"><script src=//x>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_report_is_self_contained_and_keeps_text_as_text(tmp_path):
    history = History([0.5, 1], [2.0, 1.0], [1], {HOSTILE: [0.5]}, steps=4, tokens=9, step_seconds=1)
    sections = [
        Table(HOSTILE, [HOSTILE, "n"], [[HOSTILE, 12345], ["01", np.float32(0.123456)]], note=HOSTILE),
        Heatmap(HOSTILE, [[3, 1], [0, 2]], [HOSTILE, "中文"], [HOSTILE, "中文"]),
        LineChart(HOSTILE, [1, 2], {HOSTILE: [1, 2], "other": [2, 1]}, x_label=HOSTILE),
    ]
    write_report(tmp_path / "report.html", HOSTILE, {HOSTILE: HOSTILE}, history, sections)
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "link", "img"}
    assert not {name for name, _ in page.attributes} & {"src", "href"}
    assert {HOSTILE, "01", "12,345", "0.1235", "Training loss", f"{HOSTILE} → 中文: 1"} <= set(page.texts)


def test_empty_and_flat_sections_draw_no_nan(tmp_path):
    sections = [
        Table("none", ["a"], []),
        Heatmap("none", [], [], []),
        Heatmap("zeros", np.zeros((2, 3)), "ab", "xyz"),
        LineChart("flat", [3], {"y": [0.0]}),
        LineChart("unknown", [1, 2], {"y": [np.nan, np.inf]}, band=([np.nan] * 2, [1, 2])),
    ]
    write_report(tmp_path / "report.html", "title", {}, None, sections)
    page = Page(tmp_path / "report.html")
    assert {"zeros", "flat", "unknown"} <= set(page.texts)
    assert not [value for _, value in page.attributes if re.search(r"\b(nan|inf)", value)]


def test_lines_are_to_scale_and_break_at_gaps():
    days = np.datetime64("2024-02-28") + np.arange(4)
    plot = LineChart("", days, {"y": [0, 10, np.nan, 5]}).layout()
    heights = {label: y for y, label in plot["y_ticks"]}
    left, right, *_ = plot["box"]
    first, second = plot["lines"][0].split("M")[1:]
    assert first.startswith(f"{left:.1f},{heights['0']}")
    assert second == f"{right:.1f},{(heights['0'] + heights['10']) / 2}h0"
    assert [label for _, label in plot["x_ticks"]] == ["2024-02-28", "2024-02-29", "2024-03-01", "2024-03-02"]


def test_a_huge_confusion_matrix_keeps_the_confused_classes():
    counts, names = 50 * np.eye(500, dtype=int), [f"class {i}" for i in range(500)]
    counts[499, 300] = 1
    grid = Heatmap("", counts, names, names).layout()
    assert len(grid["rows"]) == 100 and grid["cropped"]
    assert "class 499 → class 300: 1" in [cell["tip"] for cell in grid["cells"]]
