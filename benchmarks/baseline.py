"""What a researcher would write: a plain timm model, a DataLoader, and the whole network at every step."""

import copy
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from cdelib.experiments._plan import Plan
from cdelib.losses import sparsity, supervised_contrastive
from cdelib.models._heads import mlp


class _Pairs(Dataset):
    def __init__(self, plan: Plan, positions: Sequence[int]) -> None:
        pairs, network = plan.pictures.pairs, plan.spec
        self.rows = [(pairs._before[at].path, pairs._after[at].path, plan.index.action[at]) for at in positions]
        self.size = network.size[::-1]
        self.mean, self.std = torch.tensor(network.mean).view(3, 1, 1), torch.tensor(network.std).view(3, 1, 1)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, int]:
        before, after, action = self.rows[index]
        return self._image(before), self._image(after), action

    def _image(self, path: Path) -> Tensor:
        with Image.open(path) as image:
            pixels = np.array(image.convert("RGB").resize(self.size, Image.Resampling.BICUBIC))
        return (torch.from_numpy(pixels).permute(2, 0, 1) / 255 - self.mean) / self.std


class Baseline(nn.Module):
    """The same weights, image size, tuned blocks, batch, losses and optimiser as `plan`, in fp32."""

    options: Any
    vit: Any

    def __init__(self, plan: Plan, device: torch.device) -> None:
        super().__init__()
        self.plan, self.device = plan, device
        self.options = plan.options
        settings, hidden, width = plan.settings, self.options.hidden_dim, self.options.embedding_dim
        self.vit = copy.deepcopy(plan.network).requires_grad_(settings.tuned_blocks == "all")
        if settings.tuned_blocks not in (0, "all"):
            for part in (self.vit.blocks[-int(settings.tuned_blocks) :], self.vit.norm):
                part.requires_grad_(True)
        torch.manual_seed(settings.seed)
        self.projector = mlp(self.vit.embed_dim, hidden, width)
        self.classifier = mlp(width, hidden, len(plan.index.action_names))
        self.to(device)
        groups = [
            {"params": [*self.projector.parameters(), *self.classifier.parameters()], "lr": settings.lr},
            {"params": [p for p in self.vit.parameters() if p.requires_grad], "lr": settings.backbone_lr},
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay)

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        tokens = self.vit.forward_features(torch.cat([before, after]).to(self.device, non_blocking=True))
        patchwise = hasattr(self.options, "top_k")
        z, z_after = self.projector(tokens[:, self.vit.num_prefix_tokens :] if patchwise else tokens[:, 0]).chunk(2)
        delta = z_after - z
        if patchwise:
            top = delta.norm(dim=-1).topk(self.options.top_k).indices
            delta = delta.take_along_dim(top[..., None], dim=1).mean(dim=1)
        return delta

    def loader(self, positions: Any, *, training: bool) -> DataLoader:
        return DataLoader(
            _Pairs(self.plan, positions),
            self.plan.settings.batch_size,
            shuffle=training,
            drop_last=training,
            num_workers=min(8, (os.cpu_count() or 2) // 2),
            persistent_workers=(os.cpu_count() or 2) > 1,
            pin_memory=self.device.type == "cuda",
        )

    def fit(self, loader: DataLoader, epochs: int) -> list[float]:
        """Returns each epoch's seconds."""
        options, seconds = self.options, []
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, epochs * len(loader))
        self.train()
        for _ in range(epochs):
            started = time.perf_counter()
            for before, after, action in loader:
                delta, action = self(before, after), action.to(self.device)
                contrast = supervised_contrastive(delta, action, options.temperature, options.contrast_reduction)
                loss = F.cross_entropy(self.classifier(delta), action) + options.alpha_contrast * contrast
                loss = loss + options.alpha_sparsity * sparsity(delta, options.sparsity_reduction)
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                schedule.step()
            loss.item()  # waits for the device
            seconds.append(time.perf_counter() - started)
        return seconds

    @torch.no_grad()
    def accuracy(self, loader: DataLoader) -> float:
        self.eval()
        right = [self.classifier(self(before, after)).argmax(1).cpu() == action for before, after, action in loader]
        return torch.cat(right).float().mean().item()


def estimated_seconds(plan: Plan, device: torch.device, batches: int) -> float:
    """The whole run's time, scaled from three epochs of `batches` batches. The fastest epoch counts."""
    model, split, size = Baseline(plan, device), plan.splits[0], plan.settings.batch_size
    training, validation = split.positions("train"), split.positions("val")
    loader = model.loader(training[: batches * size], training=True)
    epoch = min(model.fit(loader, 3)) / len(loader) * (len(training) // size)

    sample, seconds = validation[: batches * size // 2], []
    loader = model.loader(sample, training=False)
    for _ in range(2):
        started = time.perf_counter()
        model.accuracy(loader)
        seconds.append(time.perf_counter() - started)
    return plan.settings.epochs * (epoch + min(seconds) / len(sample) * len(validation))
