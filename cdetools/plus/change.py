"""Where two frames differ, and how: the part of cde-plus that needs no label."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdetools.plus.alignment import centres, distances, motion, resampling

_AXES = 128  # principal axes kept at each depth
_SAMPLED, _CHANGED = 64, 12  # the training pairs that are remembered, and the most changed patches of each
_CANDIDATES, _KEPT = 48, 32
_MAP_SIDE, _MAP_AXES, _MAP_BLUR = 8, 16, 0.125
_TINY = 1e-3


class Change(NamedTuple):
    """Of B pairs. A swap of the frames swaps `before` with `after` and the halves of `whole`, and negates the maps."""

    before: Tensor  # [B, kept, width]: the features of the patches that count most
    after: Tensor
    attention: Tensor  # [B, 2, kept] logits: by the size of the change, and by its size and rarity
    layout: Tensor  # [B, cells * axes]: the change at each place of a fixed grid, at unit length
    whole: Tensor  # [B, 2, width]: both frames' global features, in order
    places: Tensor  # [B, kept]: which patches were kept
    sizes: Tensor  # [B, 2]: the change that a shift does not explain, at its peak and at the median patch
    # Only `MatchFinder` reads these two.
    motion: Tensor = torch.empty(
        0
    )  # [B, offsets²]: how well the changed patches match after each shift, less its reverse
    detail: Tensor = torch.empty(0)  # [B, axes]: the after frame's last features, where it changed


class ChangeFinder(nn.Module):
    centre: Tensor
    axes: Tensor
    usual: Tensor

    def __init__(self, depths: int, width: int, grid: tuple[int, int], *, align: bool, rarity: float) -> None:
        super().__init__()
        self.grid, self.align, self.rarity = grid, align, rarity
        size, patches = min(_AXES, width), grid[0] * grid[1]
        self.register_buffer("centre", torch.zeros(depths, width))
        self.register_buffer("axes", torch.eye(width)[:, :size].repeat(depths, 1, 1))
        self.register_buffer("usual", torch.zeros(_SAMPLED, 2 * min(_CHANGED, patches), size))
        self.width, self.layout_width = depths * size, _MAP_SIDE**2 * depths * min(_MAP_AXES, size)
        kept = min(_KEPT, patches)
        self._shapes = [(kept, self.width), (2, kept), (self.layout_width,), (width,), (kept,), (2,)]

    def fit(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Learn the features' main axes, and what changes in pair after pair, from the first training pairs."""
        seen: list[tuple[Tensor, Tensor]] = []
        for pair in pairs:
            seen.append(pair)
            if sum(len(before) for before, _ in seen) >= _SAMPLED:
                break
        before, after = (torch.cat(side)[:_SAMPLED, 1:] for side in zip(*seen, strict=True))
        patches = torch.cat([before, after]).flatten(0, 1).transpose(0, 1)
        self.centre.copy_(patches.mean(dim=1))
        spread = (patches - self.centre[:, None]).transpose(-1, -2) @ (patches - self.centre[:, None])
        self.axes.copy_(
            torch.linalg.eigh(spread.cpu().double()).eigenvectors.float().flip(-1)[..., : self.axes.shape[-1]]
        )

        before, after, inside = self._in_one_view(before, after)
        places = (self._unexplained(before, after) * inside).topk(self.usual.shape[1] // 2).indices
        changed = F.normalize(
            torch.cat([patches_at(side[:, :, -1], places) for side in (before, after)], dim=1), dim=-1
        )
        self.usual.copy_(changed[torch.arange(_SAMPLED) % len(changed)])

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        """From [B, 1 + patches, depths, width] each, to [2B, values], which `unpacked` reads."""
        wholes = before[:, 0, -1], after[:, 0, -1]
        before, after, inside = self._in_one_view(before[:, 1:], after[:, 1:])
        # Scaled to about 1 for two unrelated patches.
        sizes = self._unexplained(before, after) * inside / (self.centre.numel() ** 0.5) + _TINY
        size, places = sizes.topk(min(_CANDIDATES, before.shape[1]))
        common = torch.maximum(*(self._commonness(patches_at(side[:, :, -1], places)) for side in (before, after)))
        attention = torch.stack([3 * size.log(), 4 * size.log() - self.rarity * common], dim=1)
        kept = attention.softmax(dim=-1).sum(dim=1).topk(self._shapes[0][0]).indices
        attention, places, layout = (
            patches_at(attention.transpose(-1, -2), kept).transpose(-1, -2),
            patches_at(places, kept),
            self._layout(after - before),
        )
        summary = torch.stack([size[:, :3].mean(dim=1), median(sizes)], dim=1)
        sides = [
            [patches_at(side, places), attention, sign * layout, whole, places, summary]
            for side, sign, whole in zip((before, after), (-1, 1), wholes, strict=True)
        ]
        return torch.cat([torch.cat([part.flatten(1) for part in side], dim=1) for side in sides])

    def unpacked(self, values: Tensor) -> Change:
        columns = values.split([torch.Size(shape).numel() for shape in self._shapes], dim=1)
        patches, attention, layout, whole, places, *rest = (
            halves(part.reshape(-1, *shape)) for part, shape in zip(columns, self._shapes, strict=True)
        )
        return Change(
            *patches, attention[1], layout[1], torch.stack(whole, dim=1), places[1].long(), *(both[1] for both in rest)
        )

    def _on_axes(self, patches: Tensor) -> Tensor:
        return torch.stack([(patches[:, :, at] - self.centre[at]) @ axes for at, axes in enumerate(self.axes)], dim=2)

    def _in_one_view(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Both frames on the main axes and halfway between their views, and a weight that is low off either frame."""
        before, after = self._on_axes(before), self._on_axes(after)
        if not self.align:
            return before, after, before.new_ones(before.shape[:2])
        middle, places = (before.shape[2] - 1) // 2, centres(self.grid, before.device)
        flow = motion(before[:, :, middle], after[:, :, middle], self.grid)
        before, after = (
            (resampling(places + sign * flow / 2, self.grid) @ side.flatten(2)).view(side.shape)
            for side, sign in ((before, -1), (after, 1))
        )
        return before, after, 0.05 + 0.95 * (places.abs() + flow.abs() / 2 <= 1).all(dim=-1)

    def _commonness(self, patches: Tensor) -> Tensor:
        """The mean, over the remembered pairs, of the cosine to their most similar changed patch."""
        likeness = F.normalize(patches, dim=-1) @ self.usual.flatten(0, 1).T
        return likeness.reshape(*patches.shape[:2], *self.usual.shape[:2]).amax(dim=-1).mean(dim=-1)

    def _unexplained(self, before: Tensor, after: Tensor) -> Tensor:
        """Each patch's distance to the most similar of its nine neighbours in the other frame."""
        places = centres(self.grid, before.device)
        near = ((places[:, None] - places).abs() < 3 / places.new_tensor(self.grid[::-1])).all(dim=-1)
        gaps = distances(before.flatten(2), after.flatten(2)).masked_fill(~near, torch.inf)
        return (gaps.amin(dim=1) + gaps.amin(dim=2)) / 2

    def _layout(self, delta: Tensor) -> Tensor:
        cells = centres((_MAP_SIDE, _MAP_SIDE), delta.device)
        gaps = (centres(self.grid, delta.device)[:, None] - cells).square().sum(dim=-1)
        # The earliest depth is the most exact about where a change is. The floor keeps exp out of slow denormals.
        weights = (-gaps / (2 * _MAP_BLUR**2)).clamp(min=-30).exp() * delta[:, :, 0].square().sum(dim=-1, keepdim=True)
        return F.normalize((weights.transpose(-1, -2) @ delta[..., :_MAP_AXES].flatten(2)).flatten(1), dim=1, eps=1e-3)


def median(values: Tensor) -> Tensor:
    """Of each row, as `torch.median` takes it, which ONNX lacks."""
    return values.sort(dim=1).values[:, (values.shape[1] - 1) // 2]


def patches_at(values: Tensor, places: Tensor) -> Tensor:
    return values[torch.arange(values.shape[0], device=values.device)[:, None], places]


def halves(frames: Tensor) -> tuple[Tensor, Tensor]:
    """`chunk(2)` of the before and the after frames, in a form that stays true for any batch once it is traced."""
    both = frames.reshape(2, -1, *frames.shape[1:])
    return both[0], both[1]
