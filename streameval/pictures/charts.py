"""Line charts as SVG, through matplotlib."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colours, which any colour vision tells apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
_STYLE: Any = {
    "svg.hashsalt": "streameval",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "lines.linewidth": 1.4,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def line_chart(
    lines: Mapping[str, tuple[Any, Any]],
    x_label: str,
    y_label: str,
    *,
    to_scale: bool = False,
    legend: bool = True,
) -> bytes:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((6.0, 4.0), layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        axes.set_prop_cycle(color=COLOURS)
        drawn = [line for x, y in lines.values() for line in axes.plot(x, y)]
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
