"""Curves and heat maps, as `data:` addresses. No name from a cloud is drawn into them."""

import base64
import io
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import colors, figure, image, ticker

from dsm.core.model.usage import Floats

MAX_ROWS, MAX_COLUMNS, MAX_LABELS = 200, 600, 50
COOL, HOT, OFF = ("#eaf3fb", "#8fbfe3", "#1f5f9e"), ("#f9a13c", "#c21f2c"), "#c9ccd1"
GREY, GREEN = "#8a919c", "#0d7d6c"
_LINES = (GREY, "#d98a1f", GREEN, "#8657c9", "#cf4a7d", "#2f76c4")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dsm",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": "#c9ccd1",
    "axes.labelcolor": "#5b6470",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e8eaed",
    "xtick.color": "#5b6470",
    "ytick.color": "#5b6470",
    "ytick.left": False,
}


class Chart(NamedTuple):
    title: str
    picture: str


class HeatMap(NamedTuple):
    title: str
    picture: str
    rows: int
    hosts_per_row: int
    labels: list[tuple[float, str]]  # Percent from the top, and the host there.
    ticks: list[tuple[float, str]]  # Percent from the left, and the time there.


def legend(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name, in the order of a chart's lines."""
    return dict(zip(names, itertools.cycle(_LINES)))


def charts(
    x: Floats, x_label: str, panels: Mapping[str, Sequence[Floats]], palette: Collection[str]
) -> list[Chart]:
    """One chart for each panel's lines, sized for two or three in a row."""
    drawn = []
    for title, lines in panels.items():
        with matplotlib.rc_context(_STYLE):
            page = figure.Figure((3.9 if len(panels) > 2 else 6, 2.2), layout="constrained")
            axes = page.subplots()
            for line, colour in zip(lines, palette, strict=True):
                axes.plot(x, line, color=colour, linewidth=1.4, clip_on=False)
            whole = not np.mod(lines, 1).any()
            axes.set(xlabel=x_label, xmargin=0, ylim=(0, max(axes.get_ylim()[1], whole)))
            axes.xaxis.set_major_locator(_ticks())
            axes.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5], integer=whole))
            page.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
        drawn.append(Chart(title, _address("image/svg+xml", picture)))
    return drawn


def heat_map(
    title: str, shares: Floats, hosts: Sequence[str], hours: Floats, hot: float
) -> HeatMap:
    """Busiest host first. Where cells must be merged the highest shows, so no peak is lost."""
    order = np.argsort(-np.nan_to_num(shares).mean(axis=1), kind="stable")
    per_row = math.ceil(len(hosts) / MAX_ROWS)
    per_column = math.ceil(len(hours) / MAX_COLUMNS)
    cells = np.fmax.reduceat(shares[order], range(0, len(hosts), per_row), axis=0)
    cells = np.fmax.reduceat(cells, range(0, len(hours), per_column), axis=1)

    pixels = _ramp(COOL, cells / hot)
    over = cells > hot
    pixels[over] = _ramp(HOT, (cells[over] - hot) / max(1 - hot, 0.01))
    image.imsave(picture := io.BytesIO(), pixels, format="png")

    every = 1 if len(hosts) <= MAX_LABELS else math.ceil(len(hosts) / 12)
    rows = range(0, len(hosts), every)
    domain = "." + hosts[0].partition(".")[2]
    labels = [
        (100 * (row + 0.5) / len(hosts), hosts[order[row]].removesuffix(domain)) for row in rows
    ]
    first, last = hours[0], max(hours[-1], hours[0] + 1e-3)
    ticks = [
        (100 * (hour - first) / (last - first), f"{hour:g} h")
        for hour in _ticks().tick_values(first, last)
        if first <= hour <= last
    ]
    return HeatMap(title, _address("image/png", picture), len(cells), per_row, labels, ticks)


def _ramp(stops: Sequence[str], positions: Floats) -> np.ndarray:
    ramp = colors.LinearSegmentedColormap.from_list("", stops).with_extremes(bad=OFF)
    return ramp(positions, bytes=True)


def _ticks() -> ticker.MaxNLocator:
    return ticker.MaxNLocator(6, steps=[1, 2, 4, 5])


def _address(kind: str, picture: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(picture.getvalue()).decode()}"
