"""The book's one style, and its plot of a table's scores."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes

from cdelib.analysis import Table, labelled
from cdelib.study._published import Published

WIDTH = 6.4  # inches: narrow enough for the text to be legible on a phone
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK, YELLOW = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442",
)  # fmt: skip


def use_style() -> None:
    plt.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK, YELLOW]),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 11,
            "figure.constrained_layout.use": True,
            "figure.dpi": 120,
            "figure.figsize": (WIDTH, 3.6),
            "figure.titlesize": 12,
            "font.size": 11,
            "image.cmap": "RdBu_r",
            "legend.fontsize": 10,
            "legend.frameon": False,
            "text.parse_math": False,  # a label with $ or _ stays text
        }
    )


def plot_scores(tables: Sequence[Table], published: Sequence[Published]) -> None:
    """A panel for each table: every run's accuracy, their mean, and the paper's figure for the same row."""
    heights = [0.27 * len(table.rows) + 0.8 for table in tables]
    figure, panels = plt.subplots(
        len(tables), figsize=(WIDTH, sum(heights) + 0.8), height_ratios=heights, squeeze=False
    )
    for axes, table in zip(panels[:, 0], tables, strict=True):
        _panel(axes, table, next((one for one in published if one.stands_beside(table)), None))
    panels[-1, 0].set_xlabel("Accuracy")
    legend = {
        label: handle for axes in panels[:, 0] for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=2)


def plot_levels(rows: pd.DataFrame) -> None:
    figure, panels = plt.subplots(2, 2, figsize=(WIDTH, 6.8))
    for column, by in zip(panels.T, ("label", "environment"), strict=True):
        for axes, (level, points) in zip(column, rows.groupby("level", sort=False), strict=True):
            axes.set(xticks=[], yticks=[], title=f"{str(level).title()} level, by {by}")
            if pd.api.types.is_numeric_dtype(points[by]):
                dots = axes.scatter(points["x"], points["y"], c=points[by], s=9, cmap="viridis")
                continue
            for number, (value, members) in enumerate(points.groupby(by)):  # there are more digits than safe colours
                axes.scatter(members["x"], members["y"], s=10, marker="o^s"[number % 3], label=str(value))
        if pd.api.types.is_numeric_dtype(rows[by]):
            figure.colorbar(dots, ax=column[1], location="bottom", label="The label's first number")
        elif rows[by].nunique() <= 10:
            columns = 5 if rows[by].str.len().max() < 2 else 3 if rows[by].str.len().max() < 7 else 1
            tight: dict[str, Any] = {"handletextpad": 0, "columnspacing": 0.4, "markerscale": 1.6}
            column[1].legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, **tight)


def _panel(axes: Axes, table: Table, published: Published | None) -> None:
    part = table.compared_on
    for y, row in enumerate(table.rows):
        axes.axhline(y, color="0.92", linewidth=0.8, zorder=0)
        if scores := row.values(part, "accuracy"):
            axes.plot(scores, [y] * len(scores), "|", color=SKY, markeredgewidth=1.5, label=f"{part.upper()}, each run")
            axes.plot(sum(scores) / len(scores), y, "o", color=BLUE, zorder=3, label=f"{part.upper()}, mean")
        else:
            axes.text(0.995, y, "not run", ha="right", va="center", color="0.35", fontsize=10)
        if part == "ood" and (seen := row.values("iid", "accuracy")):
            axes.plot(sum(seen) / len(seen), y, "s", color="0.3", fillstyle="none", label="IID, mean")
        if published and part == "ood" and row.label in published.rows:
            label = f"OOD, published on {published.data}"
            marker = "v" if published.data == "EPIC" else "D"
            axes.plot(published.rows[row.label].ood, y, marker, color=ORANGE, markersize=5, label=label)
    if majority := table.majority().values(part, "accuracy"):
        axes.axvline(
            sum(majority) / len(majority), color="0.4", linestyle=":", label=table.majority().label.capitalize()
        )
    axes.set_yticks(range(len(table.rows)), [labelled(row).replace(" [untrained backbone]", "") for row in table.rows])
    protocol = ", benchmark protocol" if table.protocol == "benchmark" else ""
    axes.set(xlim=(0, 1.02), ylim=(len(table.rows) - 0.4, -0.6))
    axes.set_title(f"{table.data}, shift {table.shift}, {table.profile}{protocol}", loc="left")
