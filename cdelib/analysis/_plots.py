"""Pictures of a run's results. They use no pyplot, so they leave the caller's figures and backend alone."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from cdelib._util import atomic_write, drawable

_MOST_ACTIONS = 40
_LONGEST_LABEL = 40
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # a label with $ or _ stays text


@contextmanager
def without_glyph_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def confusion_picture(predictions: pd.DataFrame, title: str, path: Path) -> None:
    """One matrix for each test set. A row is a true action, and its colours add up to 1."""
    answer, item = ("action", "pair") if "action" in predictions else ("label", "image")
    tested = predictions[predictions["split"].isin(["iid", "ood"])].rename(columns={answer: "action"})
    counts = pd.concat([tested["action"], tested["predicted"]]).value_counts()
    actions = sorted(counts.index[:_MOST_ACTIONS])
    if len(counts) > len(actions):
        title += f". The {len(actions)} commonest of {len(counts)} {answer}s"
    parts = sorted(set(tested["split"]))
    labels = drawable(actions, _LONGEST_LABEL)
    room = 0.09 * max(len(text) for text, _ in labels.values())
    side = max(3.3, 1 + 0.36 * len(actions)) + max(1.2, room)
    figure = Figure(figsize=(max(7, side * len(parts)), side + 0.4), layout="constrained")
    for axes, part in zip(figure.subplots(1, len(parts), squeeze=False)[0], parts, strict=True):
        _matrix(axes, tested[tested["split"] == part], labels, part.upper(), item)
        axes.set_ylabel(f"True {answer}")
    text, font = drawable([title], 400)[title]
    lines = textwrap.fill(text, int(12 * figure.get_figwidth()))
    figure.suptitle(lines, fontproperties=FontProperties(fname=font, size=10), **_PLAIN)
    with atomic_write(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)


def _matrix(axes: Axes, rows: pd.DataFrame, labels: dict[str, tuple[str, str]], name: str, item: str) -> None:
    actions, texts = list(labels), [text for text, _ in labels.values()]
    table = pd.crosstab(rows["action"], rows["predicted"])
    counts = table.reindex(index=actions, columns=actions, fill_value=0).to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize=8)
    axes.set_xticks(range(len(actions)), texts, rotation=45, ha="right", rotation_mode="anchor", **_PLAIN)
    axes.set_yticks(range(len(actions)), texts, **_PLAIN)
    for ticks in (axes.get_xticklabels(), axes.get_yticklabels()):
        for tick, (_, font) in zip(ticks, labels.values(), strict=True):
            tick.set_fontproperties(FontProperties(fname=font, size=10))
    accuracy = (rows["action"] == rows["predicted"]).mean()
    axes.set(
        xlabel="Predicted",
        title=f"{name}: accuracy {accuracy:.3f} on {len(rows):,} {item}s",
    )


def timeline_picture(timeline: pd.DataFrame, frames: Mapping[float, np.ndarray], file_format: str) -> bytes:
    """A line for each action, under some of the video's `frames` by their times. A doubt is hatched."""
    labels, edges = drawable(sorted(set(timeline["action"])), _LONGEST_LABEL), timeline.attrs["windows"]
    figure = Figure(figsize=(9, 2.3 + 0.35 * max(1, len(labels))), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=[1.3, 1 + 0.35 * max(1, len(labels))])
    above, below = (figure.add_subfigure(grid[at]) for at in (0, 1))
    for axes, (time, frame) in zip(above.subplots(1, len(frames), squeeze=False)[0], frames.items(), strict=True):
        axes.imshow(frame)
        axes.set_title(f"{time:.1f} s", size=9)
        axes.set_axis_off()
    axes = below.subplots()
    for start, stop, action, confidence, doubt in timeline.itertuples(index=False):
        line, colour = list(labels).index(action), "0.92" if doubt else "#9ecae1"
        axes.barh(line, stop - start, 0.7, start, color=colour, edgecolor="0.6", hatch="///" if doubt else None)
        if stop - start > edges[-1] / 25:
            axes.text((start + stop) / 2, line, f"{confidence:.2f}", ha="center", va="center", size=9)
    axes.set_yticks(range(len(labels)), [text for text, _ in labels.values()], **_PLAIN)
    for tick, (_, font) in zip(axes.get_yticklabels(), labels.values(), strict=True):
        tick.set_fontproperties(FontProperties(fname=font, size=10))
    axes.set_xticks(edges[:: -(-len(edges) // 200)], minor=True)
    axes.set(xlim=(0, edges[-1] or 1), xlabel="Seconds. A bar shows its confidence, and is hatched if it has a doubt.")
    axes.set_title(timeline.attrs["summary"], size=10, wrap=True)
    axes.invert_yaxis()
    figure.savefig(content := io.BytesIO(), format=file_format, dpi=110)
    return content.getvalue()
