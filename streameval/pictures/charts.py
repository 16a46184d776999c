"""Line charts as SVG, through matplotlib."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

# Okabe and Ito's colours, which any colour vision tells apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
_DASHES = ("solid", "dashed", "dotted")
_STYLE: Any = {
    "svg.hashsalt": "streameval",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "lines.linewidth": 1.4,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def line_style(number: int) -> tuple[str, str]:
    """A line's colour and dashes, in words that CSS knows too."""
    turn, colour = divmod(number, len(COLOURS))
    return COLOURS[colour], _DASHES[turn % len(_DASHES)]


def line_chart(
    lines: Mapping[str, tuple[Any, Any]],
    x_label: str,
    y_label: str,
    *,
    ticks: Sequence[float] = (),
    to_scale: bool = False,
    legend: bool = True,
    size: tuple[float, float] = (6.0, 4.0),
) -> bytes:
    """With `ticks`, the x axis is logarithmic and each value is marked."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(size, layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        drawn = []
        for number, (x, y) in enumerate(lines.values()):
            colour, dashes = line_style(number)
            marker = "o" if ticks else ""
            drawn += axes.plot(x, y, color=colour, linestyle=dashes, marker=marker, markersize=3.5)
        if ticks:
            axes.set_xscale("log" if min(ticks) > 0 else "linear")
            shown = ticks[:: len(ticks) // 9 + 1]
            axes.set_xticks(shown, [f"{tick:g}" for tick in shown])
            axes.xaxis.set_minor_locator(NullLocator())
        if to_scale:
            axes.set_aspect("equal", "datalim")
        if legend:
            axes.legend(drawn, list(lines), frameon=False)
        axes.grid(color="#e6e6e6", linewidth=0.6)
        stream = io.BytesIO()
        figure.savefig(
            stream, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    return stream.getvalue()
