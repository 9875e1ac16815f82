"""Which pairs are linked, and so must stay on one side of a split."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cdelib.data.media.frames import Frame, content_key
from cdelib.data.pairs import Pairs
from cdelib.data.problems import CheckReport
from cdelib.messages import CdelibError, did_you_mean, listed

DRAWS = 100  # tries at a split that fills every part
PARTS = ("train", "val", "iid", "ood")
UNUSED = ""
Links = tuple[np.ndarray, np.ndarray]  # positions of pairs, and beside each the number of a link that holds it


@dataclass(frozen=True)
class Split:
    shift: str  # "none", "compositional", "systematic", "environment" or "table"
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


def no_parts(count: int) -> np.ndarray:
    return np.full(count, UNUSED, dtype="U5")


class PairIndex:
    """Each pair's labels and links, as whole numbers. -1 stands for an empty label.

    Two pairs are linked if they share a group, a video file or a picture, or if their pictures are near copies.
    `videos` and `copies` list the positions of the pairs that each video, and each near copy, links.
    """

    def __init__(
        self,
        actions: Sequence[str],
        objects: Sequence[str] | None,
        groups: Sequence[str] | None,
        images: Sequence[tuple[str, str]],
        videos: Sequence[Sequence[int]] = (),
        copies: Sequence[Sequence[int]] = (),
    ) -> None:
        self.size = len(actions)
        self.action_names, self.action = _coded(actions)
        self.object_names, self.object = _coded(objects or [""] * self.size)
        _, self.group = _coded(groups or [""] * self.size)
        self.images = _coded([image for pair in images for image in pair])[1].reshape(-1, 2)
        self.videos, self.copies = videos, copies
        self.cell = np.where(self.object < 0, -1, self.object * len(self.action_names) + self.action)

    def cell_name(self, cell: int) -> str:
        thing, action = divmod(cell, len(self.action_names))
        return f"{self.action_names[action]} / {self.object_names[thing]}"

    def names_of(self, shift: str, chosen: np.ndarray) -> list[str]:
        """The cells, under the compositional shift, or else the objects, of the `chosen` pairs."""
        if shift == "compositional":
            return [self.cell_name(cell) for cell in np.unique(self.cell[chosen])]
        return [self.object_names[thing] for thing in np.unique(self.object[chosen]) if thing >= 0]

    def showing(self, names: Sequence[str], noun: str = "object") -> np.ndarray:
        """Which pairs show one of these objects."""
        for name in names:
            if name not in self.object_names:
                known = f"The data has {listed(self.object_names) or 'none'}."
                raise CdelibError(
                    f"hold_out names {name!r}, which is no {noun}.{did_you_mean(name, self.object_names)} {known}"
                )
        return np.isin(self.object, [self.object_names.index(name) for name in names])

    @property
    def groups_are_objects(self) -> bool:
        """Then no IID set can have a seen object in an unseen group, so groups must not bind it."""
        combinations = len(np.unique(np.column_stack([self.group, self.object]), axis=0))
        return 1 < len(self.object_names) <= combinations == len(np.unique(self.group)) == len(np.unique(self.object))

    def without_groups(self) -> "PairIndex":
        plain = copy.copy(self)
        plain.group = np.full(self.size, -1)
        for cached in ("unit", "_links"):
            vars(plain).pop(cached, None)
        return plain

    @cached_property
    def unit(self) -> np.ndarray:
        """For each pair, the number of the set of pairs that links join it to, directly or through others."""
        linked = _components(self._links, self.size)
        if np.bincount(linked).max() <= 0.7 * self.size:
            return linked
        # Shared pictures chain nearly everything, as with the frames of a time lapse. Cut the chain between groups
        # and videos, or else between stretches of rows. The pairs at the cuts are dropped later.
        members, sources = self._sources
        stretch = np.arange(self.size) * 20 // self.size
        return np.where(
            np.isin(np.arange(self.size), members), _components((members, sources), self.size), self.size + stretch
        )

    def linked_to(self, chosen: np.ndarray) -> np.ndarray:
        """Which pairs are among the `chosen` ones, or directly linked to one of them."""
        members, links = self._links
        return np.isin(np.arange(self.size), members[np.isin(links, links[chosen[members]])])

    @property
    def _sources(self) -> Links:
        grouped = np.flatnonzero(self.group >= 0)
        return _with_sets((grouped, self.group[grouped]), self.videos)

    @cached_property
    def _links(self) -> Links:
        (members, sources), own = self._sources, np.arange(self.size).repeat(2)
        both = np.concatenate([own, members]), np.concatenate([self.images.ravel(), 2 * self.size + sources])
        return _with_sets(both, self.copies)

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


def _with_sets(links: Links, sets: Sequence[Sequence[int]]) -> Links:
    numbers = links[1].max(initial=0) + 1 + np.arange(len(sets)).repeat([len(members) for members in sets])
    return np.concatenate([links[0], *sets]), np.concatenate([links[1], numbers])


def _components(links: Links, size: int) -> np.ndarray:
    nodes = size + links[1].max(initial=0) + 1
    graph = coo_array((np.ones(len(links[0])), (links[0], size + links[1])), shape=(nodes, nodes))
    return np.asarray(connected_components(graph, directed=False)[1][:size])


def _coded(labels: Sequence[str]) -> tuple[list[str], np.ndarray]:
    names = sorted(set(labels) - {""})
    codes = {name: code for code, name in enumerate(names)}
    return names, np.array([codes.get(label, -1) for label in labels], dtype=np.int64)


def index_pairs(pairs: Pairs, report: CheckReport) -> PairIndex:
    """Pictures count as the same by their pixels, whatever their files are called."""
    frames, videos = list(zip(pairs.before, pairs.after, strict=True)), defaultdict(list)
    for position, frame in ((at, frame) for at, both in enumerate(frames) for frame in both if frame.in_video):
        videos[content_key(Frame(frame.path, frame.label, number=0))].append(position)
    images = [(report.infos[before].pixels, report.infos[after].pixels) for before, after in frames]
    labels = (pairs.labels("action") or [], pairs.labels("object"), pairs.labels("group"))
    index = PairIndex(*labels, images, list(videos.values()), report.copy_links)
    if len(index.action_names) < 2:
        raise CdelibError(
            f"The data {pairs.name!r} has only one action, so there is nothing to tell apart. Add another."
        )
    return index
