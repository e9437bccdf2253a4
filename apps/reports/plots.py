"""Draws line charts with Matplotlib, as SVG to put in a page."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from recurra.apps.reports.sections import LineChart

COLOURS = ("#14509e", "#d9730d", "#1a8a6a", "#a84a9b", "#6b7482", "#b3261e")
BAND_OPACITY = 0.18
INCHES = (5.0, 2.6)
MARGINS = {"left": 0.14, "right": 0.97, "bottom": 0.17, "top": 0.93}
MOST_DOTTED_POINTS = 12
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text
    "font.size": 9,
    "date.converter": "concise",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e3e7ee",
    "axes.edgecolor": "#8a94a3",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "text.usetex": False,
    "text.parse_math": False,
}


def colour(index: int) -> str:
    """Of a chart's series."""
    return COLOURS[index % len(COLOURS)]


def draw(chart: LineChart) -> Figure:
    """The page adds the title and the key, so that a browser lays out users' own names."""
    figure = Figure(INCHES)
    axes = figure.subplots(gridspec_kw=MARGINS)
    x = np.asarray(chart.x)
    if chart.band:
        lower, upper = map(_with_gaps, chart.band)
        axes.fill_between(x, lower, upper, color=colour(1), alpha=BAND_OPACITY, linewidth=0)
    for index, series in enumerate(chart.series.values()):
        y = _with_gaps(series)
        axes.plot(x, y, color=colour(index), marker="o", markersize=3, markevery=_dotted(y).tolist())
    axes.set_xlabel(chart.x_label)
    return figure


def as_svg(chart: LineChart) -> str:
    drawing = io.StringIO()
    with matplotlib.rc_context(STYLE):
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        draw(chart).savefig(drawing, format="svg", metadata=no_metadata)
    document = drawing.getvalue()
    return document[document.index("<svg") :]


def _with_gaps(values: object) -> np.ndarray:
    values = np.asarray(values, float)
    return np.where(np.isfinite(values), values, np.nan)


def _dotted(y: np.ndarray) -> np.ndarray:
    """Every point of a short series. In a long one, those with no neighbour to draw a line to."""
    known = np.pad(~np.isnan(y), 1)
    return known[1:-1] & ((len(y) <= MOST_DOTTED_POINTS) | ~(known[:-2] | known[2:]))
