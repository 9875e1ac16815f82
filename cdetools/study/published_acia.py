"""ACIA's own figures (Behnam and Wang, arXiv:2510.18052), under the names of our rows."""

from cdetools.sweeps.formats import TextTable

COLUMNS = {"acia_cmnist": 0, "acia_rmnist": 1, "acia_ball": 2, "acia_camelyon17": 3}
ACCURACY = {  # in percent
    "gdro": (92, 63, 66, 58),
    "mmd": (94, 92, 68.5, 60),
    "coral": (89, 91, 70.5, 41),
    "dann": (45, 38.5, 61, 39),
    "irm": (85, 85.5, 56, 52),
    "rex": (73, 80.5, 54.5, 39),
    "vrex": (95.5, 93.5, 74, 54.5),
    "causalda": (83.5, 87.5, 45.5, 55.5),
    "actir": (78.5, 72, 69, 60.5),
    "leci": (70, 82, 71.2, 65.5),
    "acia": (99.2, 99.1, 99.98, 84.4),
}
_INVARIANCE = ((0.00, 0.01, 0.02), (0.00, 0.03, 0.01), (0.52, 0.03, 0.03), (0.28, 0.42, 0.43))


def as_sheet(notebook: str) -> TextTable:
    at = COLUMNS[notebook]
    cells = [["Method", "Accuracy"], *([name, f"{values[at] / 100:.4g}"] for name, values in ACCURACY.items())]
    note = "For ACIA, EI is {:.2f}, LLI {:.2f} and IR {:.2f}. The table has no plain ERM.".format(*_INVARIANCE[at])
    return TextTable("Published in the ACIA paper", cells, [note])
