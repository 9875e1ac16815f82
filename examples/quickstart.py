"""Render a small world, train CDE and a baseline on it, and draw their answers for objects that they never saw."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cdelib

out = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/quickstart")
table = cdelib.world.render(out / "world", scene="single", pairs=700)
pairs = cdelib.load_pairs(table)
runs = {name: cdelib.train(pairs, method=name, shift="systematic", out=out / name) for name in ("cde", "vanilla")}
print(cdelib.report(*runs.values()))

# The first two OOD pairs of each action, whether or not they were answered correctly.
shown = runs["cde"].predictions.query("split == 'ood'").groupby("action").head(2).sort_values("action").head(12)
figure, grid = plt.subplots(3, 4, figsize=(13, 7), layout="constrained")
for axes in grid.flat:
    axes.set_axis_off()
for axes, position in zip(grid.flat, shown.index, strict=False):
    row = shown.loc[position]
    axes.imshow(np.hstack([plt.imread(table.parent / row[frame]) for frame in ("before", "after")]))
    answers = {name: run.predictions["predicted"][position] for name, run in runs.items()}
    verdicts = [f"{name}: {said} {'✓' if said == row['action'] else '✗'}" for name, said in answers.items()]
    axes.set_title(f"{row['action']} ({row['object']})\n{'    '.join(verdicts)}", fontsize=10)
figure.suptitle("Before and after, on objects that were not in training")
figure.savefig(out / "predictions.png", dpi=100)
print(f"\nSee {out / 'predictions.png'}")
