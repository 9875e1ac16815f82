"""Which pairs are linked, and so must stay on one side of a split."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cdelib.data.media.frames import Frame, content_key
from cdelib.data.near_copies import components
from cdelib.data.problems import CheckReport
from cdelib.data.tables.labels import comparable_label
from cdelib.messages import CdelibError, did_you_mean, listed

DRAWS = 100  # tries at a split that fills every part
PARTS = ("train", "val", "iid", "ood")
SHARES = (0.70, 0.15, 0.15)  # of training, validation and IID test
UNUSED = ""
LINKS = ("group", "video", "video", "image", "image")  # of a pair: its group, and each frame's file and picture


@dataclass(frozen=True)
class Split:
    shift: str  # "none", "compositional", "systematic", "confounded", "environment" or "table"
    parts: np.ndarray  # for each pair, one of PARTS or UNUSED
    held_out: list[str] = field(default_factory=list)  # the OOD set's objects or cells
    notes: list[str] = field(default_factory=list)
    added: np.ndarray | None = None  # under `split_from`, which pairs the earlier run did not have

    def positions(self, part: str) -> np.ndarray:
        return np.flatnonzero(self.parts == part)


class ImpossibleShiftError(CdelibError):
    def __init__(self, shift: str, reason: str) -> None:
        super().__init__(f"A {shift} shift is impossible: {reason}. Use --shift none.")
        self.reason = reason


class PairIndex:
    """The labels and links of pairs, or of single images, as whole numbers. -1 stands for none.

    Two pairs are linked if they share a group, a video file or an image. Near copies come as one image.
    """

    def __init__(
        self,
        actions: Sequence[str],
        objects: Sequence[str] | None,
        groups: Sequence[str] | None,
        images: Sequence[Sequence[str]],
        videos: Sequence[Sequence[str]] | None = None,
    ) -> None:
        self.size = size = len(actions)
        self.action_names, self.action = _coded(actions)
        self.object_names, self.object = _coded(objects or [""] * size)
        self.cell = np.where(self.object < 0, -1, self.object * len(self.action_names) + self.action)
        rows = zip(map(comparable_label, groups or [""] * size), videos or [[""]] * size, images, strict=True)
        named = (zip(LINKS, (group, v[0], v[-1], i[0], i[-1]), strict=True) for group, v, i in rows)
        self.links = _coded([name and f"{kind} {name}" for row in named for kind, name in row])[1].reshape(size, -1)
        self.group = self.links[:, 0]

    def names_of(self, shift: str, chosen: np.ndarray) -> list[str]:
        """The cells, under the compositional shift, or else the objects, of the `chosen` pairs."""
        if shift == "compositional":
            cells = (divmod(cell, len(self.action_names)) for cell in np.unique(self.cell[chosen]))
            return [f"{self.action_names[action]} / {self.object_names[object_id]}" for object_id, action in cells]
        return [self.object_names[object_id] for object_id in np.unique(self.object[chosen]) if object_id >= 0]

    def showing(self, names: Sequence[str], noun: str = "object") -> np.ndarray:
        """Which pairs show one of these objects."""
        for name in names:
            if name not in self.object_names:
                known = f"The data has {listed(self.object_names) or 'none'}."
                raise CdelibError(
                    f"hold_out names {name!r}, which is no {noun}.{did_you_mean(name, self.object_names)} {known}"
                )
        return np.isin(self.object, [self.object_names.index(name) for name in names])

    def binding(self) -> "PairIndex":
        """Itself, unless the groups are the objects. Then no IID pair could be in a new group, so they do not link."""
        groups, objects = self.group[self.object >= 0], self.object[self.object >= 0]
        if not 1 < len(set(zip(groups, objects, strict=True))) == len(set(groups)) == len(self.object_names):
            return self
        plain = copy.copy(self)
        plain.links = np.column_stack([np.full(self.size, -1), self.links[:, 1:]])
        vars(plain).pop("unit", None)
        return plain

    @cached_property
    def unit(self) -> np.ndarray:
        """For each pair, the number of the set of pairs that links join it to, directly or through others."""
        if np.bincount(linked := _joined(self.links)).max() <= 0.7 * self.size:
            return linked
        # Shared images chain nearly everything, as with the frames of a time lapse. Cut the chain between groups
        # and videos, or else between stretches of rows. The pairs at the cuts are dropped later.
        sources, stretch = self.links[:, : LINKS.index("image")], np.arange(self.size) * 20 // self.size
        return np.where((sources >= 0).any(axis=1), _joined(sources), self.size + stretch)

    def linked_to(self, chosen: np.ndarray) -> np.ndarray:
        """Which pairs are among the `chosen` ones, or directly linked to one of them."""
        return np.asarray(chosen | (np.isin(self.links, self.links[chosen]) & (self.links >= 0)).any(axis=1))

    def drop_leaks(self, parts: np.ndarray) -> int:
        """Drop the pairs that are linked to training, and the test pairs linked to validation. Returns their number."""
        parts[(parts != "train") & self.linked_to(parts == "train")] = UNUSED
        parts[np.isin(parts, ["iid", "ood"]) & self.linked_to(parts == "val")] = UNUSED
        return int((parts == UNUSED).sum())

    def partition(self, among: np.ndarray, shares: Sequence[float], rng: np.random.Generator) -> np.ndarray:
        """A part's number for each of the pairs `among`, in about these shares, with units kept whole. Others: -1."""
        units, sizes = np.unique(self.unit[among], return_counts=True)
        wanted = np.asarray(shares) / np.sum(shares) * sizes.sum()
        filled = np.zeros(len(shares))
        part_of = np.full(self.unit.max() + 1, -1)
        order = rng.permutation(len(units))
        # Large units go first, while there is still room for them.
        for at in order[np.argsort(sizes[order] <= wanted.min() / 2, kind="stable")]:
            part = np.argmin((filled + sizes[at] / 2) / wanted)
            part_of[units[at]] = part
            filled[part] += sizes[at]
        if not filled.all() and len(units) >= len(shares):
            part_of[units[np.argsort(-sizes, kind="stable")[: len(shares)]]] = np.arange(len(shares))
        return np.where(among, part_of[self.unit], -1)


def _joined(links: np.ndarray) -> np.ndarray:
    size, edges = len(links), np.column_stack([np.nonzero(links >= 0)[0], len(links) + links[links >= 0]])
    return components(edges, size + links.max() + 1)[:size]


def _coded(labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
    names = sorted(set(labels) - {""})
    codes = {name: code for code, name in enumerate(names)}
    return names, np.array([codes.get(label, -1) for label in labels], dtype=np.int64)


def index_rows(report: CheckReport, actions: list[str], objects: list[str]) -> PairIndex:
    """For the rows that were checked. Images and videos are known by their content, whatever their files' names."""
    image = {frame: report.originals[info.pixels] for frame, info in report.infos.items()}
    video = {frame: content_key(Frame(frame.path, frame.label, number=0)) for frame in image if frame.in_video}
    images, videos = ([[known.get(frame, "") for frame in row] for row in report.frames] for known in (image, video))
    return PairIndex(actions, objects, report.column("group"), images, videos)


def index_pairs(report: CheckReport) -> PairIndex:
    if len(set(actions := report.column("action"))) < 2:
        raise CdelibError(f"The data {report.name!r} has only one action, so nothing to tell apart. Add another.")
    return index_rows(report, actions, report.column("object"))
