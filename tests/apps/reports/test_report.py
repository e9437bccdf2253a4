import re
from html.parser import HTMLParser

import numpy as np

from recurra.apps.reports.page import write_report
from recurra.apps.reports.plots import as_svg, draw
from recurra.apps.reports.sections import Heatmap, LineChart, Table
from recurra.apps.training.history import History

HOSTILE = '"><script src=//x>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.attributes = []
        self.texts = []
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
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("src", "href")))
    assert {HOSTILE, "01", "12,345", "0.1235", "Training loss"} <= set(page.texts)
    assert ("title", f"{HOSTILE} → 中文: 1") in page.attributes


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


def test_lines_break_at_gaps_and_a_point_between_two_is_drawn():
    days = np.datetime64("2024-02-28") + np.arange(20)
    values = np.arange(20.0)
    values[[3, 5]] = np.nan, np.inf
    (line,) = draw(LineChart("", days, {"y": values})).axes[0].lines
    assert np.flatnonzero(np.isnan(line.get_ydata())).tolist() == [3, 5]
    assert np.flatnonzero(line.get_markevery()).tolist() == [4]
    assert ">Mar<" in as_svg(LineChart("", days, {"y": values}))


def test_a_huge_confusion_matrix_keeps_the_confused_classes():
    counts = 50 * np.eye(500, dtype=int)
    counts[499, 300] = 1
    names = [f"class {i}" for i in range(500)]
    grid = Heatmap("", counts, names, names).cropped()
    assert len(grid.rows) == 100
    cell = grid.cells()[grid.rows.index("class 499")][grid.columns.index("class 300")]
    assert cell.text == "1" and cell.shade > 0.1
