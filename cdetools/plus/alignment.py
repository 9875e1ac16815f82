"""Bringing two frames' patch features into one view, when the camera or the whole subject has moved."""

import torch
from torch import Tensor
from torch.nn import functional as F

_SHARPNESS = 0.03  # of the soft match, in cosine
_ROUNDS = (2.0, 1.0, 0.7, 0.5, 0.5)  # how far, in patches, a match may lie from the fit and still count half


def centres(grid: tuple[int, int], device: torch.device) -> Tensor:
    """[patches, 2]: x and y, from -1 to 1 across the image."""
    rows, columns = (_axis(count, device) for count in grid)
    return torch.stack([columns.repeat(grid[0]), rows.repeat_interleave(grid[1])], dim=1)


def _axis(count: int, device: torch.device) -> Tensor:
    return (2 * torch.arange(count, device=device) + 1) / count - 1


def distances(one: Tensor, other: Tensor) -> Tensor:
    """`torch.cdist`, in operations that every ONNX runtime is quick at."""
    squares = one.square().sum(dim=-1)[..., None] + other.square().sum(dim=-1)[..., None, :]
    return (squares - 2 * one @ other.transpose(-1, -2)).clamp(min=0).sqrt()


def motion(before: Tensor, after: Tensor, grid: tuple[int, int]) -> Tensor:
    """[B, patches, 2]: the affine flow from before to after that most patches agree on. Swapping them negates it."""
    centre = torch.cat([before, after], dim=1).mean(dim=1, keepdim=True)
    likeness = F.normalize(before - centre, dim=-1) @ F.normalize(after - centre, dim=-1).transpose(-1, -2)
    places = centres(grid, before.device)
    patch = 2 / places.new_tensor(grid[::-1])
    neighbours = ((places[:, None] - places).abs() < 1.5 * patch).all(dim=-1)
    around = neighbours.float().topk(min(9, len(places))).indices  # at an edge, some of these are no neighbours
    ends, trust = [], []
    for table in (likeness, likeness.transpose(1, 2)):
        best, at = table.max(dim=-1)
        near = table.gather(2, around[at]) / _SHARPNESS - 1e4 * ~neighbours.gather(1, around)[at]
        ends.append((near.softmax(dim=-1)[..., None] * places[around[at]]).sum(dim=2))
        trust.append(best.clamp(min=0) ** 2)
    flow = torch.cat([ends[0] - places, places - ends[1]], dim=1)
    middles = torch.cat([(end + places) / 2 for end in ends], dim=1)
    design, fitted = (
        F.pad(middles, (0, 1), value=1.0),
        flow.sort(dim=1).values[:, len(places) - 1 : len(places) + 1].mean(dim=1, keepdim=True),
    )
    for reach in _ROUNDS:
        weights = torch.cat(trust, dim=1) / (1 + (((flow - fitted) / patch).norm(dim=-1) / reach) ** 2) ** 2
        weighted = design.transpose(-1, -2) * weights[:, None]
        # The ridge keeps a pair with nothing in common where it is.
        affine = _inverse(weighted @ design + torch.eye(3, device=flow.device)) @ (weighted @ flow)
        fitted = design @ affine
    return F.pad(places, (0, 1), value=1.0) @ affine


def _inverse(matrices: Tensor) -> Tensor:
    """Of symmetric 3 x 3 matrices, by their cofactors, since ONNX has no solver."""
    next_, last = [1, 2, 0], [2, 0, 1]
    one, other = matrices[:, next_], matrices[:, last]
    cofactors = one[..., next_] * other[..., last] - one[..., last] * other[..., next_]
    return cofactors / (matrices[:, :1] * cofactors[:, :1]).sum(dim=2, keepdim=True)


def resampling(places: Tensor, grid: tuple[int, int]) -> Tensor:
    """[B, places, patches]: the bilinear weights that read a map of patches at `places`."""
    x, y = (
        (
            1 - (along.clamp(1 / count - 1, 1 - 1 / count)[..., None] - _axis(count, places.device)).abs() * count / 2
        ).clamp(min=0)
        for along, count in zip(places.unbind(dim=-1), grid[::-1], strict=True)
    )
    return (y[..., None] * x[..., None, :]).flatten(2)
