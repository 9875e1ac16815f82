"""The tables of the speed page, from `results/measures/benchmarks.json`."""

import json
from typing import Any

from book.catalog import ROOT, markdown_table
from cdetools.runs.summary import machine_name


def benchmark(case: str) -> str:
    parts = []
    for found in json.loads((ROOT / "results/measures/benchmarks.json").read_bytes()).get(case, {}).values():
        source = f"`{found['command']}` on {machine_name(found['hardware'])}, PyTorch {found['hardware']['torch']}."
        parts.append(f"{markdown_table(*_BENCHMARKS[case](found))}\n\n{source}")
    return "\n\n".join(parts) or "**Not run.** We had no machine for it."


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _against_baseline(title: str, run: Any, target: int) -> list[str]:
    ours, theirs = run["seconds"], run["baseline_seconds"]
    return [
        title,
        f"{ours:.0f} s",
        f"{theirs:,.0f} s",
        f"{theirs / ours:.0f}×",
        f"{target}×, {_verdict(theirs / ours >= target)}",
    ]


def _training(found: Any) -> tuple[list[str], list[list[str]]]:
    targets = {("hands", "cold"): 60, ("hands", "warm"): 100, ("world", "cold"): 50, ("world", "warm"): 120}
    rows = [
        _against_baseline(f"{data}, {found[data]['pairs']:,} pairs, {state} cache", found[data][state], target)
        for (data, state), target in targets.items()
    ]
    return [f"`cde`, {found['epochs']} epochs", "cdelib", "Baseline (scaled)", "Ratio", "Target"], rows


def _patch_training(found: Any) -> tuple[list[str], list[list[str]]]:
    work = {"patch_frozen": ("Frozen, warm cache", 30), "patch_tuned": ("Last block tuned, warm cache", 8)}
    rows = [_against_baseline(title, found[name], target) for name, (title, target) in work.items()]
    title = f"`cde-patch`, {found['epochs']} epochs, {found['pairs']:,} pairs"
    return [title, "cdelib", "Baseline (scaled)", "Ratio", "Target"], rows


def _plus_cold(found: Any) -> tuple[list[str], list[list[str]]]:
    met = found["seconds"] < 600 and found["peak_gb"] < 4
    row = [f"{found['pairs']:,} pairs", f"{found['seconds']:.0f} s", f"{found['own_gb']} GB", f"{found['peak_gb']} GB"]
    return ["`cde-plus`, cold cache", "Time", "Own memory", "With mapped files", "Target"], [
        [*row, f"600 s and 4 GB, {_verdict(met)}"]
    ]


def _one_pair(found: Any) -> tuple[list[str], list[list[str]]]:
    times = found["milliseconds"]
    rows = [["A plain timm forward pass", f"{times['timm']:.0f} ms", "", ""]]
    for name, title, target in (
        ("predict", "`run.predict`", 1),
        ("onnx", "Exported", 2),
        ("int8", "Exported in int8", 4),
    ):
        ratio = times["timm"] / times[name]
        rows.append([title, f"{times[name]:.0f} ms", f"{ratio:.1f}×", f"{target}×, {_verdict(ratio >= target)}"])
    command, script = (f"{one['seconds']:.1f} s, {one['peak_gb']} GB" for one in found["cold"].values())
    met = found["cold"]["script"]["seconds"] < 1 and found["cold"]["script"]["peak_gb"] <= 0.3
    rows.append(["From a cold process: `cdelib predict`", command, "", ""])
    rows.append(["From a cold process: the ONNX script", script, "", f"1 s and 0.3 GB, {_verdict(met)}"])
    return ["One pair at 112 px", "Time", "Speed against timm", "Target"], rows


def _asking(found: Any) -> tuple[list[str], list[list[str]]]:
    rows = [["One pair, with the model loaded", f"{found['seconds']:.2f} s", f"1 s, {_verdict(found['seconds'] < 1)}"]]
    if "opened" in found:
        right = found["opened"].count("open") + found["reversed"].count("close")
        title = "Causal Triplet's four pictured pairs, both ways round, with the built-in list"
        rows.append([title, f"{right} of 8", f"8 of 8, {_verdict(right == 8)}"])
        right = found["opened_of_two"].count("open") + found["reversed_of_two"].count("close")
        rows.append(["The same, between the scores of `open` and `close` alone", f"{right} of 8", ""])
    return ["`cdelib.ask`", "Measured", "Target"], rows


def _accuracy(found: Any) -> tuple[list[str], list[list[str]]]:
    title = f"{found['epochs']} epochs on {found['training_pairs']} pairs, tested on {found['test_pairs']}"
    rows = [[name, *(f"{value:.3f}" for value in found[name])] for name in ("cdelib", "baseline")]
    return [title, *(f"Seed {seed}" for seed in range(len(found["cdelib"])))], rows


def _frozen_blocks(found: Any) -> tuple[list[str], list[list[str]]]:
    rows = []
    for precision in sorted(found.keys() - {"hardware", "command"}):
        rates = found[precision]
        shares = [f"{rates[name]:.0f} ({rates[name] / rates['product']:.0%})" for name in ("timm", "cdelib")]
        verdict = f"85%, {_verdict(rates['cdelib'] >= 0.85 * rates['product'])}"
        rows.append([precision, f"{rates['product']:.0f}", *shares, f"{rates['images_a_second']:.0f}", verdict])
    return ["GFLOP/s", "Matrix product", "timm", "cdelib", "Images a second", "Target"], rows


def _commands(found: Any) -> tuple[list[str], list[list[str]]]:
    work = {"help": ("`cdelib --help`", 0.5), "check": ("`cdelib check` on 1,000 pairs at 100 px", 3)}
    rows = [
        [title, f"{found[n]:.2f} s", f"{limit} s, {_verdict(found[n] < limit)}"] for n, (title, limit) in work.items()
    ]
    return ["Command", "Median of 5", "Target"], rows


def _scaling(found: Any) -> tuple[list[str], list[list[str]]]:
    small, large = found["small"], found["large"]
    ratio = large["seconds"] / small["seconds"]
    rows = [
        [
            "Time",
            f"{small['seconds']:.0f} s",
            f"{large['seconds']:.0f} s ({ratio:.1f}×)",
            f"11×, {_verdict(ratio <= 11)}",
        ],
        ["Own memory", f"{small['own_gb']} GB", f"{large['own_gb']} GB", f"3 GB, {_verdict(large['own_gb'] < 3)}"],
    ]
    return [f"{found['epochs']} epochs", f"{small['pairs']:,} pairs", f"{large['pairs']:,} pairs", "Target"], rows


def _paper_recipe(found: Any) -> tuple[list[str], list[list[str]]]:
    ours, theirs = found["seconds"], found["baseline_seconds"]
    row = [f"{found['epochs']} epochs", f"{ours:.0f} s", f"{theirs:.0f} s", f"{theirs / ours:.1f}×"]
    return ["Work", "cdelib", "Baseline (scaled)", "Ratio"], [row]


_BENCHMARKS = {
    case.__name__.removeprefix("_"): case
    for case in (
        _training,
        _patch_training,
        _plus_cold,
        _one_pair,
        _asking,
        _accuracy,
        _frozen_blocks,
        _commands,
        _scaling,
        _paper_recipe,
    )
}
