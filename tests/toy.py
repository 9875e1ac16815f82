"""Small generated pairs: a shape that is lit, dimmed, or marked. Any working method can learn them."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

ACTIONS = ("turn_on", "turn_off", "dirty")
OBJECTS = {"square": 4, "triangle": 3, "pentagon": 5, "disc": 20, "hexagon": 6, "octagon": 8}


def write_pairs(folder, count=108, size=32, seed=0):
    rng = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True)
    rows = []
    for number in range(count):
        action, thing = ACTIONS[number % 3], list(OBJECTS)[number // 3 % 6]
        x, y = rng.integers(size // 3, 2 * size // 3, 2).tolist()
        radius = size // 4
        ground = rng.integers(70, 90, (size, size, 3), dtype=np.uint8)
        colours = {"turn_on": ("black", "yellow"), "turn_off": ("yellow", "black"), "dirty": ("black", "blue")}
        row = {"action": action, "object": thing, "group": f"g{number // 3}"}
        mask = Image.new("L", (size, size))
        ImageDraw.Draw(mask).regular_polygon((x, y, radius), OBJECTS[thing], fill=255)
        row["before_mask"] = row["after_mask"] = f"images/{number}_mask.png"
        mask.save(folder / row["before_mask"])
        for frame, colour in zip(("before", "after"), colours[action], strict=True):
            image = Image.fromarray(ground.copy())
            image.paste(colour, mask=mask)
            row[frame] = f"images/{number}_{frame}.png"
            image.save(folder / row[frame])
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "pairs.csv", index=False)
    return folder


OWN_METHOD = """
import torch
import cdelib


class Concatenate(cdelib.Method):
    class Options(cdelib.Options):
        hidden: int = 8

    def __init__(self, setup):
        super().__init__(setup)
        hidden, linear = self.options.hidden, torch.nn.Linear
        self.head = torch.nn.Sequential(linear(2 * self.width, hidden), linear(hidden, len(self.actions)))
        self.optimizer = self.make_optimizer()

    def predict(self, batch):
        return self.head(torch.cat(self.encode(batch), dim=1))

    def update(self, batch):
        loss = torch.nn.functional.cross_entropy(self.predict(batch), batch.action)
        self.step(self.optimizer, loss)
        return {"loss": loss}
"""

# Two epochs on a random backbone often give one answer for everything, and cdelib rightly says so.
BARELY_TRAINED = "ignore:(The (model|embeddings) collapsed|The model is no better|The before frame gives)"
