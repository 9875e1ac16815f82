"""Pictures of a run's pairs, as JPEG. The pairs shown are the first of each action, however they were answered."""

import io
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cdelib.data.media.frames import read_frame
from cdelib.data.media.views import view
from cdetools.runs.confusion import without_glyph_warnings
from cdetools.shared.heat import enlarged, sharpened
from cdetools.study.measured_run import MeasuredPairRun
from cdetools.study.plots import WIDTH, YELLOW, write_title
from cdetools.study.uses import plus_of

_SHOWN, _HEIGHT, _GAP = 6, 224, 6
_OUTLINE = (("black", 2.4), (YELLOW, 1.2))  # shows on any background


def examples(run: MeasuredPairRun) -> bytes:
    shown = _first_of_each_action(run, run.positions("train"))
    return as_jpeg(_grid(run, shown, [""] * len(shown), "before and after")[0])


def answers(run: MeasuredPairRun) -> bytes:
    return as_jpeg(_answered(run, "answers")[0])


def patches(run: MeasuredPairRun) -> bytes:
    figure, panels, shown = _answered(run, "chosen patches")
    places, grid = run.chosen_patches(shown), run.trained.backbone.grid
    assert grid is not None
    for axes, chosen in zip(panels, places.astype(int), strict=True):
        for box in patch_boxes(chosen, grid, axes.images[0].get_size()):
            for colour, width in _OUTLINE:
                axes.add_patch(Rectangle(box[:2], *box[2:], fill=False, color=colour, linewidth=width))
    return as_jpeg(figure)


def changes(run: MeasuredPairRun) -> bytes:
    method = plus_of(run)
    figure, panels, shown = _answered(run, "map of the change")
    for axes, at, heat in zip(panels, shown, run.apply(method, method.locate_change, shown), strict=True):
        outline_attention(axes, sharpened(heat, *run.plan.task.pixels(at)))
    return as_jpeg(figure)


def outline_attention(axes: Axes, heat: np.ndarray) -> None:
    """Circles, in both frames, where `heat` passes half of its peak. Dimming the rest would turn a dark room black."""
    height, both = axes.images[0].get_size()
    frame = enlarged(heat, (height, (both - _GAP) // 2))
    level = np.hstack([frame, np.zeros((height, _GAP)), frame])
    if level.max() > 0.5:
        for colour, width in _OUTLINE:
            axes.contour(level, [0.5], colors=colour, linewidths=width)
        axes.contourf(level, [0.5, 1], colors=YELLOW, alpha=0.2)


def patch_boxes(
    places: np.ndarray, grid: tuple[int, int], both: tuple[int, ...]
) -> list[tuple[float, float, float, float]]:
    """Left, top, width and height of each patch in each frame, where `both` is the size of the two side by side."""
    frame = (both[1] - _GAP) / 2
    height, width = both[0] / grid[0], frame / grid[1]
    corners = [divmod(int(place), grid[1]) for place in places]
    return [
        (left + column * width, row * height, width, height) for left in (0, frame + _GAP) for row, column in corners
    ]


def _answered(run: MeasuredPairRun, what: str) -> tuple[Figure, list[Axes], np.ndarray]:
    method, part = run.trained, run.test_parts[-1]
    shown = _first_of_each_action(run, run.positions(part))
    said = run.apply(method, method.predict, shown).argmax(axis=1)
    right = said == run.index.action[shown]
    notes = [f"\nsays {method.actions[a]} {'✓' if ok else '✗'}" for a, ok in zip(said, right, strict=True)]
    return *_grid(run, shown, notes, f"{run.plan.method.name}'s {what} on {part.upper()} pairs"), shown


def _first_of_each_action(run: MeasuredPairRun, among: np.ndarray) -> np.ndarray:
    """On different objects, as far as there are some."""
    table = pd.DataFrame({"action": run.index.action[among], "object": run.index.object[among]}, among)
    chosen: list[int] = []
    for action in table["action"].unique()[:_SHOWN]:
        rows = table[table["action"] == action]
        fresh = rows[~rows["object"].isin(table["object"][chosen])]
        chosen.append((fresh if len(fresh) else rows).index[0])
    return np.array(chosen)


def _grid(run: MeasuredPairRun, shown: np.ndarray, notes: Sequence[str], title: str) -> tuple[Figure, list[Axes]]:
    index, rows = run.index, -(-len(shown) // 2)
    images = [_side_by_side(run, position) for position in shown]
    row_height = WIDTH / 2 * images[0].shape[0] / images[0].shape[1] + 0.28 + 0.18 * bool(notes[0])
    figure = Figure(figsize=(WIDTH, rows * row_height + 0.35), layout="constrained")
    panels = [figure.add_subplot(rows, 2, number + 1) for number in range(len(shown))]
    for axes, position, image, note in zip(panels, shown, images, notes, strict=True):
        axes.imshow(image, extent=(0, image.shape[1], image.shape[0], 0))
        thing = f" ({index.object_names[index.object[position]]})" if index.object[position] >= 0 else ""
        write_title(axes.set_title, f"{index.action_names[index.action[position]]}{thing}{note}", size=11)
        axes.set_axis_off()
    write_title(figure.suptitle, f"{run.pairs.name}: {title}", size=12)
    return figure, panels


def _side_by_side(run: MeasuredPairRun, position: int) -> np.ndarray:
    views = run.pictures.views[position]
    images = [read_frame(one.frame) for one in views]
    shape = 1 if views[0].region else np.clip(images[0].width / images[0].height, 0.5, 2)
    before, after = (
        view(image, (_HEIGHT, round(_HEIGHT * shape)), one.region) for image, one in zip(images, views, strict=True)
    )
    return np.hstack([before, np.full((_HEIGHT, _GAP, 3), 255, np.uint8), after])


def as_jpeg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with without_glyph_warnings():
        figure.savefig(buffer, format="jpeg", dpi=130, pil_kwargs={"quality": 85})
    return buffer.getvalue()


PICTURES: dict[str, Callable[[MeasuredPairRun], bytes]] = {
    draw.__name__: draw for draw in (examples, answers, patches, changes)
}
