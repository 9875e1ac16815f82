"""The paper's own figures (Alimisis and Diou, arXiv:2508.04492v1), under the names of our rows."""

from dataclasses import dataclass
from typing import NamedTuple

from cdetools.sweeps.comparison import Table
from cdetools.sweeps.formats import TextTable


class Figures(NamedTuple):
    ood: float
    spread: float | None = None
    iid: float | None = None


@dataclass(frozen=True)
class Published:
    table: int
    data: str
    rows: dict[str, Figures]
    shift: str = "systematic"
    beside: tuple[str, ...] = ("",)  # how the names of the data sets begin that it is shown beside

    def stands_beside(self, table: Table) -> bool:
        return table.shift == self.shift and table.data.startswith(self.beside)


def as_sheet(published: list[Published]) -> TextTable:
    def shown(figures: Figures) -> str:
        return f"{figures.ood:.2f}" + (f" ± {figures.spread:.2f}" if figures.spread else "")

    first = published[0]
    cells = [["Method", "IID", *(f"OOD, {one.data}, {one.shift}" for one in published)]]
    for label, figures in first.rows.items():
        cells.append(
            [label, f"{figures.iid:.2f}" if figures.iid else "", *(shown(one.rows[label]) for one in published)]
        )
    if not any(figures.iid for figures in first.rows.values()):
        cells = [[row[0], *row[2:]] for row in cells]
    return TextTable(f"Published: Table {first.table} of the paper", cells, [])


_TABLE_1 = {  # IID; compositional and its spread; systematic and its spread
    "Vanilla-R": (0.96, 0.36, 0.13, 0.48, 0.08),
    "Vanilla-V": (0.95, 0.34, 0.27, 0.47, 0.11),
    "ICM-R": (0.95, 0.41, 0.15, 0.50, 0.09),
    "ICM-V": (0.95, 0.38, 0.26, 0.49, 0.01),
    "SMS-R": (0.96, 0.47, 0.18, 0.54, 0.07),
    "SMS-V": (0.95, 0.34, 0.27, 0.39, 0.04),
    "cde": (0.96, 0.91, 0.02, 0.73, 0.02),
}
_TABLE_2 = {
    "Vanilla-R": Figures(0.30, 0.08, 0.83),
    "Oracle-mask-R": Figures(0.42, 0.06, 0.90),
    "slot-avg": Figures(0.15, 0.01, 0.49),
    "slot-dense": Figures(0.19, 0.03, 0.51),
    "slot-match": Figures(0.21, 0.01, 0.66),
    "cde-patch": Figures(0.45, 0.02, 0.92),
}
_TABLE_3 = {
    "Vanilla-R": Figures(0.17, 0.03, 0.42),
    "clip": Figures(0.24, 0.02, 0.45),
    "group-avg": Figures(0.24, 0.03, 0.47),
    "group-dense": Figures(0.26, 0.03, 0.50),
    "group-token": Figures(0.27, 0.03, 0.52),
    "cde-patch": Figures(0.33, 0.02, 0.55),
}
_TABLE_4 = {
    "all three": Figures(0.73, iid=0.95),
    "no sparsity": Figures(0.70, iid=0.96),
    "no contrast": Figures(0.60, iid=0.95),
    "cross-entropy only": Figures(0.59, iid=0.94),
}
_TABLE_5 = {"SMS-R": Figures(0.54), "CDE-R": Figures(0.45), "Delta-V": Figures(0.59), "CDE-V": Figures(0.73)}
_TABLE_6 = {
    "α = (0, 0)": Figures(0.21, 0.02),
    "α = (0.1, 1)": Figures(0.27, 0.11),
    "α = (1, 0.1)": Figures(0.28, 0.04),
    "α = (0.5, 0.5)": Figures(0.29, 0.07),
    "α = (1, 2)": Figures(0.31, 0.07),
    "α = (2, 1)": Figures(0.33, 0.07),
}
_TABLE_7 = {  # ProcTHOR and its spread; EPIC-KITCHENS and its spread
    "k = 1": (0.42, 0.07, 0.12, 0.03),
    "k = 2": (0.45, 0.06, 0.13, 0.03),
    "k = 3": (0.47, 0.04, 0.13, 0.02),
    "k = 4": (0.48, 0.04, 0.15, 0.02),
}

PUBLISHED = {
    "single_object": [
        Published(1, "ProcTHOR", {row: Figures(v[1], v[2], v[0]) for row, v in _TABLE_1.items()}, "compositional"),
        Published(1, "ProcTHOR", {row: Figures(v[3], v[4], v[0]) for row, v in _TABLE_1.items()}),
    ],
    "multi_object": [Published(2, "ProcTHOR", _TABLE_2)],
    "real_world": [Published(3, "EPIC", _TABLE_3)],
    "ablation_losses": [Published(4, "ProcTHOR", _TABLE_4)],
    "ablation_backbone": [Published(5, "ProcTHOR", _TABLE_5)],
    "ablation_alpha": [Published(6, "ProcTHOR", _TABLE_6)],
    "ablation_topk": [
        Published(7, "ProcTHOR", {row: Figures(*v[:2]) for row, v in _TABLE_7.items()}, beside=("world", "procthor")),
        Published(7, "EPIC", {row: Figures(*v[2:]) for row, v in _TABLE_7.items()}),
    ],
}
