"""A table of tiny images on which the spurious feature provably fails.

The top half's brightness agrees with the label 80% of the time everywhere. The bottom half's agrees 99% and 81% of
the time in the training environments, so it is the better guide there, and 5% of the time in the third.
"""

import numpy as np
import pandas as pd
from PIL import Image

AGREEMENT = {"north": 0.99, "south": 0.81, "west": 0.05}


def write_images(folder, each=400):
    rng, rows = np.random.default_rng(0), []
    (folder / "img").mkdir(parents=True)
    for place, agreement in AGREEMENT.items():
        for number in range(each):
            label = number % 2
            halves = label ^ (rng.random(2) > [0.8, agreement])
            pixels = (halves.repeat(4)[:, None, None] * 250 + rng.integers(3, size=(8, 8, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(folder / (name := f"img/{place}-{number}.png"))
            split = "train" if place != "west" and number < 0.9 * each else "test"
            rows.append({"image": name, "label": ["off", "on"][label], "environment": place, "split": split})
    pd.DataFrame(rows).to_csv(folder / "images.csv", index=False)
    return folder
