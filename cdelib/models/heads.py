"""The small networks after the backbone."""

import torch
from torch import Tensor, nn

CODE_WIDTH = 64


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class PairHead(nn.Module):
    """Causal Triplet's head. Unlike a delta embedding, its code sees the scene as well as the change."""

    def __init__(self, width: int, actions: int, *, batch_norm: bool = False) -> None:
        super().__init__()

        def layer(inputs: int) -> nn.Sequential:
            norm = _LastAxisBatchNorm(CODE_WIDTH) if batch_norm else nn.Identity()
            return nn.Sequential(nn.Linear(inputs, CODE_WIDTH), norm, nn.ReLU())

        self.state = layer(width)
        self.relation = nn.Sequential(layer(2 * CODE_WIDTH), layer(CODE_WIDTH))
        self.classifier = nn.Linear(CODE_WIDTH, actions)

    def states(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        p, q = self.state(torch.cat([before, after])).chunk(2)
        return p, q

    def code(self, p: Tensor, q: Tensor) -> Tensor:
        p, change = torch.broadcast_tensors(p, q - p)
        return self.relation(torch.cat([p, change], dim=-1))


class _LastAxisBatchNorm(nn.BatchNorm1d):
    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values.flatten(0, -2)).view_as(values)


def pooled_code(head: PairHead, before: Tensor, after: Tensor, pooling: str) -> Tensor:
    """One code for a pair whose frames are sets of slots or groups, [B, K, D] each."""
    if pooling == "avg":
        return head.code(*head.states(before.mean(dim=1), after.mean(dim=1)))
    p, q = head.states(before, after)
    if pooling == "dense":
        return head.code(p[:, :, None], q[:, None, :]).mean(dim=(1, 2))  # over all K x K combinations
    return head.code(p, q).amax(dim=1)  # slot k before against slot k after
