"""What every stored run has: its results, and its model built again from its files."""

import copy
import os
import shutil
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import torch

from cdelib import records
from cdelib._util import CdelibError, CdelibWarning, Output, cannot_write, digest
from cdelib.analysis import heading, summary
from cdelib.data import View, ViewCache, read_table
from cdelib.experiments._assembly import assemble
from cdelib.experiments._onnx import Graph
from cdelib.methods import EVERY_METHOD, Method, MethodSpec, find_method
from cdelib.models import NetworkSpec, build, pretrained, read_tensors
from cdelib.settings import Settings, validated
from cdelib.training import choose_device, compute_context

if TYPE_CHECKING:
    from cdelib.experiments._export import Export


class StoredRun:
    _on_pairs: ClassVar[bool]

    def __init__(
        self,
        path: Path,
        method: str | type[Method] | None,
        device: str,
        network: torch.nn.Module | None = None,
    ) -> None:
        self.path = path.absolute()
        self._record, self.metrics = records.read_run(path)
        self._checksums, self._as_opened = records.read_checksums(path), digest(self._record, self.metrics)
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
        table = self._read(records.PREDICTIONS, lambda path: read_table(path, encoding="utf-8")).reset_index(drop=True)
        sizes = self._record["split"].get("pairs") or self._record["split"]["images"] | {"train": 0}
        if "predicted" not in table or (table["predicted"] != "").sum() != sum(sizes.values()):  # without a checksum
            raise records.damaged(self.path / records.PREDICTIONS, "it does not have a row for each answer")
        numbers = [name for name in ("confidence", "row", "label_probability", "held_out_probability") if name in table]
        return table.assign(**{name: pd.to_numeric(table[name]) for name in numbers})

    @property
    def history(self) -> pd.DataFrame:
        """A row for each `epoch`, from 1: its mean losses, and the accuracy on each part that was watched."""
        table = pd.DataFrame(self.metrics["history"]).drop(columns="epoch", errors="ignore")
        table.insert(0, "epoch", range(1, len(table) + 1))
        return table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copy the run to a folder that does not exist yet."""
        target = Path(path).expanduser()
        if target.exists():
            raise CdelibError(f"{target} already exists. Choose a new folder.")
        for name in self._checksums or [records.METRICS]:
            self._read(name, lambda _: None)
        try:
            target.mkdir(parents=True)
            for name in records.FILES:
                if (self.path / name).exists():
                    shutil.copyfile(self.path / name, target / name)
        except OSError as error:
            raise cannot_write(target, error) from error

    def export(
        self, out: str | os.PathLike[str], *, int8: bool = False, data: Any = None, overwrite: bool = False
    ) -> "Export":
        """Write the model as one ONNX file, and check that it answers as the run does.

        `int8` stores the weights in 8 bits, which is faster and may cost accuracy. The check uses the labelled table
        `data`, or else the run's test pictures if the cache still has them. Printing the result says what it found.
        """
        from cdelib.experiments._export import export

        return export(self, Output(out, "export", overwrite=overwrite), int8, data)

    def _graph(self) -> Graph:
        raise NotImplementedError

    def _labelled_views(self, data: Any) -> tuple[ViewCache, Sequence[Sequence[View]], list[str]]:
        """A table's pictures as the model sees them: where they are kept, each row's views, and its label."""
        raise NotImplementedError

    def _probabilities(self, samples: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """From each sample's views."""
        raise NotImplementedError

    def _plain_method(self) -> Method:
        """A copy of its own, on the CPU and in fp32, that starts from the pixels."""
        plain = self._settings.model_copy(update={"fast": False, "precision": "fp32", "checkpointing": False})
        method = self._rebuilt(plain, torch.device("cpu"))
        method.backbone.network = copy.deepcopy(method.backbone.network)  # its frozen blocks are shared
        return method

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

    def _read(self, name: str, reader: Callable[[Path], Any]) -> Any:
        """A file of the run as it was when it was opened: neither damaged, nor that of a run which replaced it."""
        try:
            content = reader(self.path / name)
            records.verify(self.path, [name], self._checksums)
        except CdelibError:
            self._refuse_if_replaced()
            raise
        if not self._checksums:
            self._refuse_if_replaced()
        return content

    def _refuse_if_replaced(self) -> None:
        if not records.is_finished(self.path) or digest(*records.read_run(self.path)) != self._as_opened:
            raise CdelibError(f"The run in {self.path} was moved or replaced after it was opened. Load it again.")

    @cached_property
    def _method(self) -> Method:
        return self._rebuilt(self._settings, choose_device(self._device))

    def _rebuilt(self, settings: Settings, device: torch.device) -> Method:
        cls, stored = self._method_class(), self._record["network"]
        options = validated(cls.Options, {n: v for n, v in self.settings.items() if n in cls.Options.model_fields})
        spec = NetworkSpec(**stored | {name: tuple(stored[name]) for name in ("size", "mean", "std")})
        learned, frozen = self._read(records.WEIGHTS, read_tensors), None
        with compute_context(device, None):
            if settings.keep_backbone and self._network is None:
                network, frozen = build(spec), self._read(records.BACKBONE, read_tensors)
            else:
                network = self._network or self._pretrained_again(spec)
            method = assemble(cls, settings, options, spec, network, device, *self._names)
        try:
            method._load_learned_state(learned)
            if frozen is not None:
                network = method.backbone.network
                network.load_state_dict(
                    {n: t for n, t in network.state_dict().items() if method.backbone.is_tuned(n)} | frozen
                )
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
        name = "cde-plus-1" if records.is_first_plus(self.settings) else self.settings["method"]
        if name in EVERY_METHOD:
            return self._checked_code(find_method(name))
        if self._named_method is None:  # a run folder must not be able to make us import anything
            raise CdelibError(
                f"This run was trained with the method {name}, whose code is not part of cdelib. Name that code "
                "to use it: --method file.py:Class, or load(run, method=...)."
            )
        return self._checked_code(find_method(self._named_method))

    def _checked_code(self, method: MethodSpec) -> type[Method]:
        if method.source != self._record["method_source"] or method.edits != self._record.get("edits", {}):
            warnings.warn(f"The code of {method.name} has changed since this run.", CdelibWarning, stacklevel=2)
        return method.cls


def with_columns(table: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    for name, values in added.items():
        kept = name
        while kept in table:  # a column of the user's own is kept under another name
            kept = f"previous_{kept}"
        table = table.rename(columns={name: kept}).assign(**{name: values})
    return table
