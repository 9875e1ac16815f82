"""Pictures of a run's pairs, as JPEG. The pairs shown are the first of each action, however they were answered."""

import io
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cdelib._errors import CdelibError
from cdelib.analysis._heat import enlarged, highlighted
from cdelib.analysis._plots import without_glyph_warnings
from cdelib.data._frames import read_frame
from cdelib.data._images import view
from cdelib.methods._cde import PatchCDE
from cdelib.study._plots import WIDTH
from cdelib.study._subject import Subject
from cdelib.study._uses import plus_of

_SHOWN, _HEIGHT, _GAP = 6, 224, 6


def examples(subject: Subject) -> bytes:
    shown = _first_of_each_action(subject, subject.positions("train"))
    return as_jpeg(_grid(subject, shown, [""] * len(shown), "before and after")[0])


def answers(subject: Subject) -> bytes:
    return as_jpeg(_answered(subject, "answers")[0])


def patches(subject: Subject) -> bytes:
    method = subject.trained
    if not isinstance(method, PatchCDE) or method.backbone.grid is None:
        raise CdelibError(f"Only cde-patch chooses patches, not {subject.plan.method.name}.")
    figure, panels, shown = _answered(subject, "chosen patches")
    places = subject.apply(method, lambda b: method._most_changed(method.backbone(b.frames)).chunk(2)[0], shown)
    for axes, chosen in zip(panels, places.astype(int), strict=True):
        for box in patch_boxes(chosen, method.backbone.grid, axes.images[0].get_size()):
            for colour, width in (("black", 2.4), ("#F0E442", 1.2)):
                axes.add_patch(Rectangle(box[:2], *box[2:], fill=False, color=colour, linewidth=width))
    return as_jpeg(figure)


def changes(subject: Subject) -> bytes:
    method = plus_of(subject)
    figure, panels, shown = _answered(subject, "attention")
    for axes, heat in zip(panels, subject.apply(method, method.heat, shown), strict=True):
        both = np.array(axes.images[0].get_array())
        width = (both.shape[1] - _GAP) // 2
        for frame in (both[:, :width], both[:, -width:]):
            frame[:] = highlighted(frame, enlarged(heat, (len(both), width)))
        axes.images[0].set_data(both)
    return as_jpeg(figure)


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


def _answered(subject: Subject, what: str) -> tuple[Figure, list[Axes], np.ndarray]:
    method, part = subject.trained, subject.test_parts[-1]
    shown = _first_of_each_action(subject, subject.positions(part))
    said = subject.apply(method, method.predict, shown).argmax(axis=1)
    right = said == subject.catalog.action[shown]
    notes = [f"\nsays {method.actions[a]} {'✓' if ok else '✗'}" for a, ok in zip(said, right, strict=True)]
    return *_grid(subject, shown, notes, f"{subject.plan.method.name}'s {what} on {part.upper()} pairs"), shown


def _first_of_each_action(subject: Subject, among: np.ndarray) -> np.ndarray:
    """On different objects, as far as there are some."""
    table = pd.DataFrame({"action": subject.catalog.action[among], "object": subject.catalog.object[among]}, among)
    chosen: list[int] = []
    for action in table["action"].unique()[:_SHOWN]:
        rows = table[table["action"] == action]
        fresh = rows[~rows["object"].isin(table["object"][chosen])]
        chosen.append((fresh if len(fresh) else rows).index[0])
    return np.array(chosen)


def _grid(subject: Subject, shown: np.ndarray, notes: Sequence[str], title: str) -> tuple[Figure, list[Axes]]:
    catalog, rows = subject.catalog, -(-len(shown) // 2)
    images = [_side_by_side(subject, position) for position in shown]
    row_height = WIDTH / 2 * images[0].shape[0] / images[0].shape[1] + 0.28 + 0.18 * bool(notes[0])
    figure = Figure(figsize=(WIDTH, rows * row_height + 0.35), layout="constrained")
    panels = [figure.add_subplot(rows, 2, number + 1) for number in range(len(shown))]
    for axes, position, image, note in zip(panels, shown, images, notes, strict=True):
        axes.imshow(image, extent=(0, image.shape[1], image.shape[0], 0))
        thing = f" ({catalog.object_names[catalog.object[position]]})" if catalog.object[position] >= 0 else ""
        axes.set_title(f"{catalog.action_names[catalog.action[position]]}{thing}{note}", fontsize=11, parse_math=False)
        axes.set_axis_off()
    figure.suptitle(f"{subject.pairs.name}: {title}", fontsize=12, parse_math=False)
    return figure, panels


def _side_by_side(subject: Subject, position: int) -> np.ndarray:
    views = subject.plan.pictures.views[position]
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


PICTURES: dict[str, Callable[[Subject], bytes]] = {
    draw.__name__: draw for draw in (examples, answers, patches, changes)
}
