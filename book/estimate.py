"""How long `make gpu-book` will train: the book's records say how much, and a timed second on the card how fast."""

import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from book.catalog import recorded_runs
from book.routes import Stage
from cdelib.models import GlobalDeltaModel
from cdelib.settings import validated
from cdetools.runs.settings import PROFILES, Settings
from cdetools.runs.summary import aligned
from cdetools.study.forecast import duration
from cdetools.study.stored import StoredResults
from cdetools.sweeps.entries import Entry


def estimate(stages: Sequence[Stage], devices: list[str], records: Path) -> str:
    given = stages[0].parameters
    values = PROFILES[given["profile"]] | given["settings"]
    settings = validated(Settings, {name: value for name, value in values.items() if name in Settings.model_fields})
    if not devices:
        return "The cluster's cards cannot be timed from here, so there is no estimate."
    # In a process of its own, so that this one holds none of the card's memory while the notebooks train.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rate = pool.submit(pairs_a_second, settings, devices[0]).result()

    rows, total = [["Notebook", "Runs left", "Training", "Done after"]], 0.0
    for (name, parameters), (runs, pairs) in zip(stages, work_left(stages, settings, values, records), strict=True):
        total += (seconds := pairs / rate / len(devices))
        rows_named = f" ({', '.join(map(str, parameters['methods']))})" if "methods" in parameters else ""
        rows.append([name + rows_named, str(runs), duration(seconds), duration(total)])
    basis = (
        f"Estimate: {duration(total)} of training, at the {rate:,.1f} pairs a second of a plain loop on {devices[0]}"
        + (f", times {len(devices)} devices" if len(devices) > 1 else "")
        + ". Frozen and repeated runs take less. Starting kernels, downloading, rendering and testing come on top."
    )
    return "\n".join([*aligned(rows), basis])


def work_left(
    stages: Sequence[Stage], settings: Settings, values: dict[str, Any], records: Path
) -> list[tuple[int, float]]:
    """For each stage, the runs that neither `records` nor an earlier stage has, and the pairs that they train on."""
    done = {
        _row_and_split(run)
        for name, parameters in stages
        for run in StoredResults(name, parameters["profile"], records).entries
        if not run.problem
    }
    found = []
    for name, parameters in stages:
        wanted = {_row_and_split(run): run for run in recorded_runs(name)[0] if _is_asked_for(run, parameters)}
        left = [run for key, run in wanted.items() if key not in done]
        done |= wanted.keys()
        sizes = [min(run.record["split"]["pairs"]["train"], settings.train_size or 10**9) for run in left]
        pretrained = {(run.data, run.asked["split_seed"]) for run in left if "pretrain_steps" in run.record["settings"]}
        pretraining = len(pretrained) * values.get("pretrain_steps", 0) * settings.batch_size / 2  # of single frames
        found.append((len(left), sum(sizes) * settings.epochs + pretraining))
    return found


def _row_and_split(run: Entry) -> tuple[Any, ...]:
    """The same for all hyper-parameter tries."""
    return run.label, run.data, *(run.asked[name] for name in ("shift", "split_seed", "seed"))


def _is_asked_for(run: Entry, parameters: dict[str, Any]) -> bool:
    splits, methods = parameters["split_seeds"], parameters.get("methods", [run.label])
    return run.asked["split_seed"] in (splits if isinstance(splits, list) else [splits]) and run.label in methods


def pairs_a_second(settings: Settings, device: str) -> float:
    """Forward and backward through the profile's backbone."""
    model = GlobalDeltaModel(
        settings.backbone, num_actions=8, image_size=settings.image_size, tuned_blocks=settings.tuned_blocks
    ).to(device)
    frames = torch.rand(4 if device == "cpu" else 32, 3, *settings.image_size, device=device)

    def step() -> None:
        with torch.autocast(frames.device.type, enabled=frames.is_cuda):
            loss = model(frames, frames.flip(0))[0].float().square().mean()
        loss.backward()
        loss.item()  # waits for the card

    step()  # the first one also loads the kernels
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < 1:
        step()
        steps += 1
    return steps * len(frames) / (time.perf_counter() - started)
