"""What every stored run has: its results, and its model built again from its files."""

import os
import shutil
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from cdelib import records
from cdelib._util import CdelibError, CdelibWarning, cannot_write
from cdelib.analysis import heading, summary
from cdelib.data import read_table
from cdelib.experiments._assembly import make_backbone, make_method
from cdelib.methods import EVERY_METHOD, Method, find_method
from cdelib.models import NetworkSpec, build, pretrained, read_tensors
from cdelib.settings import Settings, validated
from cdelib.training import choose_device, compute_context


class StoredRun:
    def __init__(
        self,
        path: Path,
        method: str | type[Method] | None,
        device: str,
        network: torch.nn.Module | None = None,
    ) -> None:
        self.path = path.absolute()
        self._record, self.metrics = records.read_run(path)
        self.settings: dict[str, Any] = self._record["settings"]
        self._named_method, self._device, self._network = method, device, network

    def __str__(self) -> str:
        return summary(self._record, self.metrics)

    def __repr__(self) -> str:
        scores = [
            f"{part.upper()} {self.metrics[part]['accuracy']:.3f}" for part in ("iid", "ood") if part in self.metrics
        ]
        return f"<Run: {heading(self._record)}; {', '.join(scores)}>"

    @property
    def predictions(self) -> pd.DataFrame:
        """The run's answer, `predicted`, for every pair that it used or image that it tested, with its `split`."""
        table = read_table(self.path / records.PREDICTIONS).reset_index(drop=True)
        return table.astype({"confidence": float}) if "confidence" in table else table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copy the run to a folder that does not exist yet."""
        target = Path(path).expanduser()
        if target.exists():
            raise CdelibError(f"{target} already exists. Choose a new folder.")
        try:
            target.mkdir(parents=True)
            for name in records.FILES:
                if (self.path / name).exists():
                    shutil.copyfile(self.path / name, target / name)
        except OSError as error:
            raise cannot_write(target, error) from error

    @property
    def _names(self) -> tuple[list[str], list[str]]:
        """The actions and objects that the method was built with, or what stands in their places."""
        raise NotImplementedError

    @cached_property
    def _settings(self) -> Settings:
        shared = {name: value for name, value in self.settings.items() if name in Settings.model_fields}
        if self._record["hardware"]["precision"] == "fp32":  # then every machine can give the same answers
            shared["precision"] = "fp32"
        return validated(Settings, shared | {"compile": False})

    @cached_property
    def _method(self) -> Method:
        if not records.has_finished_run(self.path, self._record["id"]):
            raise CdelibError(f"The run in {self.path} was moved or replaced after it was opened. Load it again.")
        cls, device = self._method_class(), choose_device(self._device)
        options = validated(cls.Options, {n: v for n, v in self.settings.items() if n in cls.Options.model_fields})
        stored = self._record["network"]
        spec = NetworkSpec(**stored | {name: tuple(stored[name]) for name in ("size", "mean", "std")})
        with compute_context(device, None):
            if self._settings.keep_backbone and self._network is None:
                network, frozen = build(spec), read_tensors(self.path / records.BACKBONE)
            else:
                network = self._network or self._pretrained_again(spec)
                frozen = network.state_dict()
            backbone = make_backbone(cls, self._settings, spec, network, device)
            method = make_method(cls, self._settings, options, backbone, *self._names)
        state = {f"backbone.network.{name}": tensor for name, tensor in frozen.items() if not backbone.is_tuned(name)}
        try:
            method.load_state_dict(state | read_tensors(self.path / records.WEIGHTS))
        except RuntimeError as error:
            raise CdelibError(
                f"The weights in {self.path} do not fit its settings and method. Restore the run's files and, for "
                "your own method, the code that trained it."
            ) from error
        return method.eval()

    def _pretrained_again(self, spec: NetworkSpec) -> torch.nn.Module:
        found, network = pretrained(self._settings.backbone, None, spec.size)
        if found.weights != spec.weights:
            raise CdelibError(
                f"{self._settings.backbone} is no longer the backbone that {self.path} was trained on, and the run "
                "did not keep its own. Train it again with keep_backbone."
            )
        return network

    def _method_class(self) -> type[Method]:
        name = self.settings["method"]
        if name in EVERY_METHOD:
            return find_method(name).cls
        if self._named_method is None:  # a run folder must not be able to make us import anything
            raise CdelibError(
                f"This run was trained with the method {name}, whose code is not part of cdelib. Name that code "
                "to use it: --method file.py:Class, or load(run, method=...)."
            )
        known = find_method(self._named_method)
        if known.source != self._record["method_source"]:
            warnings.warn(f"The code of {known.name} has changed since this run.", CdelibWarning, stacklevel=2)
        return known.cls


def with_columns(table: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    for name, values in added.items():
        kept = name
        while kept in table:  # a column of the user's own is kept under another name
            kept = f"previous_{kept}"
        table = table.rename(columns={name: kept}).assign(**{name: values})
    return table
