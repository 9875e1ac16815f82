"""A run's report as one web page, which needs no other file and no script."""

import base64
import io
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from cdelib.files import Json
from cdelib.messages import printable
from cdetools.runs.summary import heading, score_tables, split_lines, summary

_SIDE = 112  # of a frame, in pixels
_PICTURE_BYTES = 6_500_000  # in all; the pairs after that keep their text
_MOST_ANSWERS, _MOST_ERRORS, _MOST_SUSPECTS, _MOST_CARDS, _MOST_IN_A_CELL, _MOST_NUMBERS = 40, 24, 250, 2500, 48, 500
_LONGEST_TEXT, _MOST_POINTS = 120, 200


def report_page(
    record: Json,
    metrics: Json,
    predictions: pd.DataFrame,
    suspects: pd.DataFrame | None,
    pixels: Callable[[int], Sequence[np.ndarray]],
) -> str:
    """Both tables are indexed by the position from which `pixels` gives a sample's pictures."""
    import jinja2

    items = "pairs" if "action" in predictions else "images"
    parts: Json = {part: metrics[part] for part in ("iid", "ood") if part in metrics}
    tested = predictions.rename(columns={"label": "action", "image": "before"}).query("split in ['iid', 'ood']")
    tested = tested.astype({"label_probability": float}) if "label_probability" in tested else tested.iloc[:0]
    tested = tested.sort_values("label_probability", kind="stable") if len(tested) else tested
    cards = _Cards(pixels)
    errors = cards.of(tested[tested["action"] != tested["predicted"]].head(_MOST_ERRORS))
    doubtful = None if suspects is None else cards.of(suspects.head(min(_MOST_SUSPECTS, -(-len(suspects) // 10))))
    matrices = [_matrix(part, rows) for part, rows in tested.groupby("split")]
    cells = [cell for matrix in matrices for line in matrix["lines"].values() for cell in line if cell]
    cards.deal(cells)

    pages = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["text"] = lambda text: printable(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")
    return pages.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        title=heading(record),
        items=items,
        split=split_lines(record["split"]),
        warnings=[printable(warning) for warning in metrics["warnings"]],
        tables=score_tables(metrics, parts, items),
        curves=_curves(metrics),
        epoch=metrics["selection"]["epoch"],
        matrices=matrices,
        cells=cells,
        errors=errors,
        suspects=doubtful,
        text=summary(record, metrics),
    )


class _Cards:
    def __init__(self, pixels: Callable[[int], Sequence[np.ndarray]]) -> None:
        self._pixels, self._left = pixels, _PICTURE_BYTES

    def of(self, rows: pd.DataFrame) -> list[dict[str, Any]]:
        return [self.one(row) for row in _records(rows)]

    def deal(self, cells: list[dict[str, Any]]) -> None:
        """The cells take turns, so that each has its first pictures before the budget runs out."""
        queues = ([(cell, row) for row in _records(cell["rows"].head(_MOST_IN_A_CELL))] for cell in cells)
        for cell, row in [turn for turns in zip_longest(*queues) for turn in turns if turn][:_MOST_CARDS]:
            cell["cards"].append(self.one(row))
        for cell in cells:
            cell["more"] = cell["rows"].get("row", pd.Series()).iloc[len(cell["cards"]) :].head(_MOST_NUMBERS).tolist()

    def one(self, row: dict[str, Any]) -> Json:
        if self._left <= 0:
            return row
        frames = [Image.fromarray(frame) for frame in self._pixels(row["position"])]
        size = (min(2 * _SIDE, round(_SIDE * frames[0].width / frames[0].height)) or 1, _SIDE)
        padded = [
            np.pad(np.array(frame.resize(size)), ((0, 0), (0, 2), (0, 0)), constant_values=255) for frame in frames
        ]
        Image.fromarray(np.hstack(padded)[:, :-2]).save(content := io.BytesIO(), "JPEG", quality=70, optimize=True)
        self._left -= len(picture := base64.b64encode(content.getvalue()).decode())
        return row | {"picture": picture}


def _records(rows: pd.DataFrame) -> list[Any]:
    return rows.reset_index(names="position").to_dict("records")


def _matrix(part: Any, rows: pd.DataFrame) -> Json:
    counts = pd.concat([rows["action"], rows["predicted"]]).value_counts()
    names, members = sorted(counts.index[:_MOST_ANSWERS]), dict(list(rows.groupby(["action", "predicted"])))
    totals = rows["action"].value_counts()

    def cell(true: str, said: str) -> Json | None:
        if (found := members.get((true, said))) is None:
            return None
        name, share = f"{part}-{names.index(true)}-{names.index(said)}", len(found) / totals[true]
        return {"id": name, "part": part, "true": true, "said": said, "share": share, "rows": found, "cards": []}

    return {"part": part, "of": len(counts), "lines": {true: [cell(true, said) for said in names] for true in names}}


def _curves(metrics: Json) -> list[dict[str, Any]]:
    """Each logged value's points, in a box of 100 by 100."""
    history, curves = pd.DataFrame(metrics["history"]).drop(columns=["anchors", "epoch"], errors="ignore"), []
    last = max(1, len(history) - 1)
    for name, values in history.items():
        low, high, shown = values.min(), values.max(), values.dropna().iloc[:: -(-len(values) // _MOST_POINTS)]
        points = [
            f"{100 * at / last:.1f},{100 - 100 * (v - low) / (high - low or 1):.1f}"
            for at, v in zip(shown.index, shown, strict=True)
        ]
        title = f"{name} accuracy" if name in ("val", "iid", "ood") else str(name).replace("_", " ")
        chosen = 100 * (metrics["selection"]["epoch"] - 1) / last
        curves.append(
            {"name": title, "points": points, "low": low, "high": high, "chosen": chosen, "last": len(history)}
        )
    return curves
