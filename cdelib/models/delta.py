"""The two models of Causal Delta Embeddings. B is the batch, N the patches, and D the embedding's size.

Your own loop gives them frames. `cdelib.train` gives the same code the cached output of the frozen blocks instead,
with a backbone that holds only the rest.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cdelib.messages import CdelibError
from cdelib.models.backbones import Features, TunedBlocks, load_backbone
from cdelib.models.heads import mlp


class GlobalDeltaModel(nn.Module):
    """Names the action from the difference of the two frames' embeddings, and from nothing else.

    Args:
        backbone: A name, as for `train`, or any module from normalised images to features: [B, width], tokens
            [B, N, width] or a map [B, width, rows, columns]. Its `forward_features` is used if it has one.
        num_actions: How many logits.
        image_size: A side, or (height, width). Frames of another size are resized to it.
        tuned_blocks: How many of the backbone's last blocks are trained, or "all". By default one block of a
            named backbone, and whatever requires a gradient in a module.
        embedding_dim: D.
        hidden_dim: The hidden size of the projector and of the classifier.
    """

    features: ClassVar[Features] = "global"  # the class token, or the mean feature where there is none

    def __init__(
        self,
        backbone: str | nn.Module,
        num_actions: int,
        image_size: int | tuple[int, int] = 112,
        tuned_blocks: TunedBlocks | None = None,
        embedding_dim: int = 256,
        hidden_dim: int = 512,
    ) -> None:
        super().__init__()
        self.backbone = load_backbone(backbone, self.features, image_size, tuned_blocks)
        self.projector = mlp(self.backbone.width, hidden_dim, embedding_dim)
        self.classifier = mlp(embedding_dim, hidden_dim, num_actions)

    def encode(self, frames: Tensor) -> Tensor:
        """φ: from frames [B, 3, H, W], floats from 0 to 1, to z [B, D]; in the patch model, [B, N, D]."""
        return self.projector(self.backbone(frames))

    def difference(self, before: Tensor, after: Tensor) -> Tensor:
        """φ(after) − φ(before), with both frames in one pass."""
        z_before, z_after = self.encode(torch.cat([before, after])).chunk(2)
        return z_after - z_before

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [B, actions] and the delta embedding [B, D]."""
        delta = self.difference(before, after)  # Eq. 1
        return self.classifier(delta), delta


class PatchDeltaModel(GlobalDeltaModel):
    """Takes a delta at every patch, and averages the `top_k` longest, so that a small change is not lost in a scene.

    The other arguments are those of `GlobalDeltaModel`.
    """

    features = "patches"

    def __init__(self, backbone: str | nn.Module, num_actions: int, *args: Any, top_k: int = 4, **kwargs: Any) -> None:
        super().__init__(backbone, num_actions, *args, **kwargs)
        self.top_k = top_k
        if not 1 <= top_k <= self.backbone.patches:
            raise CdelibError(
                f"top_k is {top_k}, but an image has only {self.backbone.patches} patches. "
                "Lower top_k or raise image_size."
            )

    def most_changed(self, deltas: Tensor) -> Tensor:
        """From the patches' deltas [B, N, D] to the indices [B, k] of the longest."""
        return torch.linalg.vector_norm(deltas.detach(), dim=-1, dtype=torch.float32).topk(self.top_k).indices

    def top_deltas(self, before: Tensor, after: Tensor) -> Tensor:
        """The deltas [B, k, D] of the patches that changed most."""
        deltas = self.difference(before, after)  # [B, N, D]
        return deltas.gather(1, self.most_changed(deltas)[..., None].expand(-1, -1, deltas.shape[-1]))

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [B, actions] and the delta embedding [B, D]."""
        delta = self.top_deltas(before, after).mean(dim=1)
        return self.classifier(delta), delta
