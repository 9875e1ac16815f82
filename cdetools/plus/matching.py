"""All that cde-plus reads from two frames without a label: which patch matches which, what moved, and what is new."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cdetools.plus.alignment import centres, distances, motion, resampling
from cdetools.plus.change import ChangeFinder, median, patches_at

_CANDIDATES, _KEPT = 56, 28  # in each frame
_ANYWHERE, _NEARBY = 0.15, 0.8  # what distance costs a match, for half of the frame's width
_MAP_SIDE, _MAP_AXES, _MAP_BLUR = 16, 12, 0.08
OFFSETS, REACH = 15, 0.75  # of the motion map: its side, and the largest offset as a share of the frame's
_MOTION_AXES = 32


class MatchFinder(ChangeFinder):
    """Looks for each patch anywhere in the other frame. What moved with parallax, or walked by, is found there."""

    def __init__(self, depths: int, width: int, grid: tuple[int, int], *, align: bool, rarity: float) -> None:
        super().__init__(depths, width, grid, align=align, rarity=rarity)
        size, kept = self.axes.shape[-1], 2 * min(_KEPT, grid[0] * grid[1])
        self.layout_width, self.detail_width = _MAP_SIDE**2 * min(_MAP_AXES, size), size
        self._shapes[:5] = (kept, self.width), (2, kept), (self.layout_width,), (width,), (kept,)
        self._shapes += [(OFFSETS**2,), (size,)]

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        """From [B, 1 + patches, depths, width] each, to [2B, values], which `unpacked` reads."""
        wholes, grid, places = (before[:, 0, -1], after[:, 0, -1]), self.grid, centres(self.grid, before.device)
        before, after = self._on_axes(before[:, 1:]), self._on_axes(after[:, 1:])
        middle = (before.shape[2] - 1) // 2
        flow = motion(before[:, :, middle], after[:, :, middle], grid) if self.align else 0 * before[:, :, 0, :2]
        # Scaled to about 1 for two unrelated patches.
        unlike = distances(before.flatten(2), after.flatten(2)) / self.centre.numel() ** 0.5
        apart = distances(places + flow / 2, places - flow / 2)
        gone = self._unmatched(before, after, unlike, apart, places + flow)
        come = self._unmatched(after, before, unlike.transpose(1, 2), apart.transpose(1, 2), places - flow)
        patches = torch.cat([gone[0], come[1]], dim=1), torch.cat([gone[1], come[0]], dim=1)
        attention, kept, newness = (torch.cat(both, dim=-1) for both in zip(gone[2:], come[2:], strict=True))
        sizes = torch.stack([newness.topk(min(6, 2 * len(places))).values.mean(dim=1), median(newness)], dim=1)

        weights = (after - before)[:, :, -1].square().sum(dim=-1, keepdim=True).square() + 1e-6
        detail = (weights / weights.sum(dim=1, keepdim=True) * after[:, :, -1]).sum(dim=1)
        layout, moved = self._layout_around(before, after, flow), self._motion(before, after, middle)
        sides = [
            [own, attention, layout, whole, kept.float(), sizes, moved, detail]
            for own, whole in zip(patches, wholes, strict=True)
        ]
        return torch.cat([torch.cat([part.flatten(1) for part in side], dim=1) for side in sides])

    def _unmatched(self, own: Tensor, other: Tensor, unlike: Tensor, apart: Tensor, ends: Tensor) -> tuple[Tensor, ...]:
        """The patches that `other` lacks, their counterparts, attention and places, and every patch's newness."""
        left_the_view = ends.abs().amax(dim=-1) > 1
        newness = (unlike + _ANYWHERE * apart.clamp(max=1)).amin(dim=2) * (1 - 0.5 * left_the_view) + 1e-3
        size, places = newness.topk(min(_CANDIDATES, ends.shape[1]))
        common = self._commonness(patches_at(own[:, :, -1], places))
        kept = (4 * size.log() - self.rarity / 2 * common).topk(self._shapes[0][0] // 2).indices
        size, common, places = (values.gather(1, kept) for values in (size, common, places))
        partners = (patches_at(unlike, places) + _NEARBY * patches_at(apart, places)).argmin(dim=2)
        attention = torch.stack([3 * size.log(), 4 * size.log() - self.rarity * common], dim=1)
        return patches_at(own.flatten(2), places), patches_at(other.flatten(2), partners), attention, places, newness

    def _layout_around(self, before: Tensor, after: Tensor, flow: Tensor) -> Tensor:
        places, (rows, columns) = centres(self.grid, before.device), self.grid
        one, other = (
            resampling(places + sign * flow / 2, self.grid)
            @ torch.cat([side[:, :, 0, :_MOTION_AXES], side[:, :, -1, :_MOTION_AXES]], dim=2)
            for side, sign in ((before, -1), (after, 1))
        )
        delta, scene = (other - one).chunk(2, dim=2)[0], (other + one).chunk(2, dim=2)[1]
        # The subject is what the corners are not.
        corners = scene[:, [0, columns - 1, (rows - 1) * columns, rows * columns - 1]].mean(dim=1, keepdim=True)
        subject = (scene - corners).norm(dim=-1, keepdim=True) ** 3 + 1e-6
        around = places - (subject * places).sum(dim=1, keepdim=True) / subject.sum(dim=1, keepdim=True)
        cells = centres((1, _MAP_SIDE), delta.device)[:, 0]
        # The floor keeps exp out of slow denormals.
        x, y = (
            (-((along[..., None] - cells) ** 2) / (2 * _MAP_BLUR**2)).clamp(min=-20).exp()
            for along in around.unbind(dim=-1)
        )
        weighted = delta[..., :_MAP_AXES] * delta.square().sum(dim=-1, keepdim=True)
        return F.normalize(
            (y.transpose(1, 2) @ (x[..., None] * weighted[:, :, None]).flatten(2)).flatten(1), dim=1, eps=1e-3
        )

    def _motion(self, before: Tensor, after: Tensor, depth: int) -> Tensor:
        """A cross-correlation of the two frames, in which each patch counts as much as it changed."""
        one, other, (rows, columns) = before[:, :, depth, :_MOTION_AXES], after[:, :, depth, :_MOTION_AXES], self.grid
        change = (other - one).norm(dim=-1, keepdim=True)
        change = change / (change.amax(dim=1, keepdim=True) + 1e-3)
        matches = (change * one) @ (change * other).transpose(1, 2)
        by_axis = (matches - matches.transpose(1, 2)).reshape(-1, rows, columns, rows, columns).transpose(2, 3)
        found = _bins(rows, one.device).T @ by_axis.reshape(-1, rows**2, columns**2) @ _bins(columns, one.device)
        return F.normalize(found.flatten(1), dim=1, eps=1e-3)


def _bins(count: int, device: torch.device) -> Tensor:
    """[count², offsets]: how much the shift from one row (or column) to another counts towards each offset."""
    steps = torch.arange(count, device=device) / count
    gaps = (steps - steps[:, None]).reshape(-1, 1) - torch.linspace(-REACH, REACH, OFFSETS, device=device)
    return (-(gaps**2) / (2 * (1.2 * REACH / (OFFSETS - 1)) ** 2)).clamp(min=-20).exp()
