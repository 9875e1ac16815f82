"""What can be measured and drawn in a run on single images."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cdetools.runs.images.results import levels_of
from cdetools.runs.images.task import ImageTask
from cdetools.runs.plan import Plan
from cdetools.study.measured_run import MeasuredRun
from cdetools.study.pictures import as_jpeg
from cdetools.study.plots import WIDTH

_MOST_POINTS = 400
_SHOWN = 8


class MeasuredImageRun(MeasuredRun):
    def __init__(self, plan: Plan, folder: Path) -> None:
        super().__init__(plan, folder)
        assert isinstance(plan.task, ImageTask)
        self.samples = plan.task.samples

    def levels(self, positions: np.ndarray) -> list[np.ndarray]:
        return [level.numpy() for level in levels_of(self.trained, self.inputs(self.trained), positions)[:2]]


def levels(run: MeasuredImageRun) -> list[dict[str, Any]]:
    """Test images on the first two principal axes of each level. A continuous label is shown by its first number."""
    from sklearn.decomposition import PCA  # slow to import

    samples = run.samples
    shown = np.random.default_rng(0).permutation(run.positions("iid", "ood"))[:_MOST_POINTS]
    labels = [samples.label_names[at] if at.ndim == 0 else round(float(at[0]), 1) for at in samples.label[shown]]
    places = [samples.environment_names[at] for at in samples.environment[shown]]
    rows = []
    for level, values in zip(("low", "high"), run.levels(shown), strict=True):
        points = PCA(min(2, *values.shape), svd_solver="full").fit_transform(values / (values.std() or 1)).tolist()
        for label, place, point in zip(labels, places, points, strict=True):
            where = {"x": round(point[0], 2), "y": round(point[-1], 2)}
            rows.append({"level": level, "label": label, "environment": place, **where})
    return rows


def images(run: MeasuredImageRun) -> bytes:
    """For each environment, a row of its first images above a row of their twins."""
    samples = run.samples
    places = np.unique(samples.environment[run.positions("train", "ood")])[:8]
    figure = Figure(figsize=(WIDTH, len(places) * (0.35 + 0.6 * samples.labels.shape[1]) + 0.3), layout="constrained")
    for axes, place in zip(figure.subplots(len(places), squeeze=False)[:, 0], places, strict=True):
        shown = np.flatnonzero(samples.environment == place)[:_SHOWN]
        framed = [
            [np.pad(one, ((1, 1), (1, 1), (0, 0)), constant_values=255) for one in samples.pixels(at)] for at in shown
        ]
        axes.imshow(np.hstack([np.vstack(copies) for copies in framed]))
        unseen = "" if samples.environment_names[place] in run.plan.task.objects else " (unseen)"
        axes.set_title(samples.environment_names[place] + unseen, fontsize=11, parse_math=False)
        axes.set_axis_off()
    figure.suptitle(run.plan.task.data.name, fontsize=12, parse_math=False)
    return as_jpeg(figure)


IMAGE_MEASURES = {"levels": levels}
IMAGE_PICTURES = {"images": images}
