"""Bringing two frames' patch features into one view, when the camera or the whole subject has moved."""

import torch
from torch import Tensor
from torch.nn import functional as F

_SHARPNESS = 0.03  # of the soft match, in cosine
_ROUNDS = (2.0, 1.0, 0.7, 0.5, 0.5)  # how far, in patches, a match may lie from the fit and still count half


def centres(grid: tuple[int, int], device: torch.device) -> Tensor:
    """[patches, 2]: x and y, from -1 to 1 across the image."""
    axes = [(2 * torch.arange(count, device=device) + 1) / count - 1 for count in grid]
    return torch.cartesian_prod(*axes).flip(1)


def motion(before: Tensor, after: Tensor, grid: tuple[int, int]) -> Tensor:
    """[B, patches, 2]: the affine flow from before to after that most patches agree on. Swapping them negates it."""
    centre = torch.cat([before, after], dim=1).mean(dim=1, keepdim=True)
    likeness = F.normalize(before - centre, dim=-1) @ F.normalize(after - centre, dim=-1).mT
    places = centres(grid, before.device)
    patch = 2 / places.new_tensor(grid[::-1])
    ends, trust = [], []
    for table in (likeness, likeness.mT):
        best, at = table.max(dim=-1)
        near = ((places[at][:, :, None] - places).abs() < 1.5 * patch).all(dim=-1)
        ends.append((table / _SHARPNESS).masked_fill(~near, -torch.inf).softmax(dim=-1) @ places)
        trust.append(best.clamp(min=0) ** 2)
    flow = torch.cat([ends[0] - places, places - ends[1]], dim=1)
    middles = torch.cat([(end + places) / 2 for end in ends], dim=1)
    design, fitted = F.pad(middles, (0, 1), value=1.0), flow.quantile(0.5, dim=1, keepdim=True)
    for reach in _ROUNDS:
        weights = torch.cat(trust, dim=1) / (1 + (((flow - fitted) / patch).norm(dim=-1) / reach) ** 2) ** 2
        weighted = design.mT * weights[:, None]
        # The ridge keeps a pair with nothing in common where it is.
        affine = torch.linalg.solve(weighted @ design + torch.eye(3, device=flow.device), weighted @ flow)
        fitted = design @ affine
    return F.pad(places, (0, 1), value=1.0) @ affine


def resampling(places: Tensor, grid: tuple[int, int]) -> Tensor:
    """[B, places, patches]: the bilinear weights that read a map of patches at `places`."""
    sizes = places.new_tensor(grid[::-1])
    inside = torch.minimum(places.abs(), 1 - 1 / sizes) * places.sign()
    gaps = (inside[:, :, None] - centres(grid, places.device)).abs() * sizes / 2
    return (1 - gaps).clamp(min=0).prod(dim=-1)
