"""A run's report: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from recurra.apps.files import replacing
from recurra.apps.reports.plots import as_svg, colour
from recurra.apps.reports.sections import LineChart, Section, as_text, is_number
from recurra.apps.training.history import History


def write_report(
    path: str | Path,
    title: str,
    summary: Mapping[str, Any],
    history: History | None,
    sections: Sequence[Section] = (),
) -> None:
    """Writes the `summary`, the curves and totals of `history`, and then the `sections`.

    `history` is `None` for a model that was not trained by `fit`.
    """
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"text": as_text, "svg": as_svg, "colour": colour}
    environment.tests["numeric"] = is_number
    template = environment.from_string(
        resources.files(__package__).joinpath("report.html").read_text("utf-8")
    )
    page = template.render(
        title=title, summary=summary, history=history, curves=_curves(history), sections=sections
    )
    with replacing(Path(path)) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _curves(history: History | None) -> list[LineChart]:
    if history is None:
        return []
    curves = [LineChart("Training loss", history.loss_epochs, {"loss": history.losses}, x_label="epochs")]
    for name, values in history.scores.items():
        curves.append(LineChart(f"Dev {name}", history.score_epochs, {name: values}, x_label="epochs"))
    return curves
