"""The chart on the performance page."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

BARS = {"official": "#9aa1ad", "512 MiB": "#56b4e9", "default": "#0072b2"}


def draw(figures: dict[str, dict[str, dict[str, float]]], path: Path) -> None:
    scenes = {name: runs for name, runs in figures.items() if runs.keys() >= BARS.keys()}
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 9}):
        figure = Figure((8.5, 0.9 + 0.75 * len(scenes)), layout="constrained")
        time, memory = figure.subplots(1, 2, sharey=True)
        for axes, key, label in (time, "seconds", "seconds"), (memory, "mebibytes", "peak MiB"):
            for place, (name, colour) in enumerate(BARS.items()):
                rows = [row + 0.28 * (place - 1) for row in range(len(scenes))]
                values = [runs[name][key] for runs in scenes.values()]
                legend = name if name == "official" else f"streameval, {name}"
                bars = axes.barh(rows, values, 0.26, color=colour, label=legend)
                axes.bar_label(bars, fmt="{:,.1f}" if key == "seconds" else "{:,.0f}", padding=3)
            axes.set_xlabel(label)
            axes.margins(x=0.15)
            axes.spines[["top", "right"]].set_visible(False)
        time.set_yticks(range(len(scenes)), [name.removeprefix("multiview ") for name in scenes])
        time.invert_yaxis()
        figure.legend(
            *time.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
        )
        figure.savefig(path, metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]))
