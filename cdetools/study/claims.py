"""The CDE paper's claims, and the table of any notebook's claims."""

from collections.abc import Sequence

import pandas as pd

from cdetools.study.claims_acia import ACIA_CLAIMS
from cdetools.study.claims_plus import PLUS_CLAIMS
from cdetools.study.claims_words import WORD_CLAIMS
from cdetools.study.stored import Measurement
from cdetools.study.verdicts import NOT_TESTED, Claim, Evaluator, Finding, beats, measured, only, signed, verdict
from cdetools.sweeps.comparison import Table, tables
from cdetools.sweeps.entries import Entry
from cdetools.sweeps.formats import TextTable
from cdetools.sweeps.intervals import over_splits


def claims_sheet(notebook: str, entries: Sequence[Entry], measurements: Sequence[Measurement]) -> TextTable:
    cells, found = [["Claim", "Published", "Data", "Ours", "Verdict"]], tables(entries)
    for claim in CLAIMS[notebook]:
        findings = list(claim.evaluate(found, measurements)) or [Finding("", "not run", NOT_TESTED)]
        cells += [[*((claim.text, claim.published) if at == 0 else ("", "")), *one] for at, one in enumerate(findings)]
    return TextTable("", cells, [])


def _by_split(rows: pd.DataFrame, one: str, other: str) -> tuple[float | None, float | None, float | None]:
    return over_splits((rows[one] - rows[other]).groupby(rows["split_seed"]).mean().tolist())[:3]


def _antiparallel(rows: pd.DataFrame) -> tuple[str, str] | None:
    means = rows[rows["opposite"]].groupby("encoder")["cosine"].mean()
    if means.empty:
        return None
    found = "holds" if means["trained"] <= -0.9 else "partly" if means["trained"] <= -0.5 else "fails"
    unlearnt = ", but without training too" if found == "holds" and means["untrained"] <= -0.9 else ""
    return f"cosine {means['trained']:.3f}; untrained {means['untrained']:.3f}", found + unlearnt


def _predicts_outcome(rows: pd.DataFrame) -> tuple[str, str]:
    rows = rows[rows["encoder"] == "trained"]
    right, none, wrong = (rows[f"{kind} prototype"].mean() for kind in ("right", "no", "wrong"))
    _, low, high = _by_split(rows, "right prototype", "no prototype")
    return f"{right:.3f}; with no prototype {none:.3f}, with a wrong one {wrong:.3f}", verdict(low, high)


def _neighbours_suffice(rows: pd.DataFrame) -> tuple[str, str]:
    mean, low, high = _by_split(rows, "k-NN", "head")
    return f"{rows['k-NN'].mean():.3f} against {rows['head'].mean():.3f}: {signed(mean, low, high)}", verdict(
        low, high, 0.05
    )


def _independent(rows: pd.DataFrame) -> tuple[str, str]:
    means = rows.groupby("factor")[["embedding", "before frame"]].mean()
    factor, ours, control = next(means.nlargest(1, "embedding").itertuples())
    found = "holds" if ours < 0.05 else "partly" if ours < control / 2 else "fails"
    return f"moves by at most {ours:.3f} ({factor}); the before frame by {control:.3f}", found


def _sparse(rows: pd.DataFrame) -> tuple[str, str]:
    ours, control = rows["embedding"].mean(), rows["in random axes"].mean()
    found = "holds" if ours < 0.5 * control else "partly" if ours < 0.9 * control else "fails"
    return f"{ours:.0%} of the dimensions are active; in random axes {control:.0%}", found


def _invariant(rows: pd.DataFrame) -> tuple[str, str] | None:
    means = rows[rows["set"] == "OOD"].groupby("encoder")["same action"].mean()
    if means.empty:
        return None
    found = "holds" if means["trained"] >= 0.9 else "partly" if means["trained"] >= 0.5 else "fails"
    return f"cosine {means['trained']:.3f} between unseen and seen objects; untrained {means['untrained']:.3f}", found


def _all_three_beat(rival: str) -> Evaluator:
    def has_all_three(table: Table) -> bool:  # a notebook's `settings` can switch one off
        runs = [run.record["settings"] for run in table.runs if run.label == "all three"]
        return all(settings.get("alpha_contrast") and settings.get("alpha_sparsity") for settings in runs)

    return only(has_all_three, beats("all three", rival))


_TABLE_1 = ("Vanilla-R", "Vanilla-V", "ICM-R", "ICM-V", "SMS-R", "SMS-V")
_PLAIN = ("Vanilla-R", "Vanilla-V frozen", "Vanilla-V")
_ALPHAS = ("α = (0, 0)", "α = (0.1, 1)", "α = (1, 0.1)", "α = (0.5, 0.5)", "α = (1, 2)")

CLAIMS = {
    "single_object": [
        Claim(
            "CDE beats every baseline on unseen combinations",
            "0.91 against 0.47",
            beats("cde", *_TABLE_1, shift="compositional"),
        ),
        Claim("CDE beats every baseline on unseen objects", "0.73 against 0.54", beats("cde", *_TABLE_1)),
        Claim("It loses no IID accuracy", "0.96 against 0.96", beats("cde", *_TABLE_1, part="iid", margin=0.02)),
    ],
    "multi_object": [
        Claim(
            "The patch model beats the plain and slot baselines",
            "0.45 against 0.30",
            beats("cde-patch", *_PLAIN, "slot-avg", "slot-dense", "slot-match"),
        ),
        Claim(
            "It beats a baseline that is given the true mask",
            "0.45 against 0.42",
            beats("cde-patch", "Oracle-mask-R", "Oracle-mask-V"),
        ),
    ],
    "real_world": [
        Claim("The patch model beats the plain baselines", "0.33 against 0.17", beats("cde-patch", *_PLAIN)),
        Claim(
            "It beats CLIP and GroupViT",
            "0.33 against 0.27",
            beats("cde-patch", "clip", "group-avg", "group-dense", "group-token"),
        ),
        Claim("It beats either frame alone", "not measured", beats("cde-patch", "before-only", "after-only")),
        Claim("The global model beats either frame alone", "not measured", beats("cde", "before-only", "after-only")),
    ],
    "ablation_losses": [
        Claim("The three losses beat cross-entropy alone", "0.73 against 0.59", _all_three_beat("cross-entropy only")),
        Claim("The contrastive loss helps", "0.73 against 0.60", _all_three_beat("no contrast")),
        Claim("The sparsity loss helps", "0.73 against 0.70", _all_three_beat("no sparsity")),
    ],
    "ablation_backbone": [
        Claim("CDE is better on a ViT than on ResNet-18", "0.73 against 0.45", beats("CDE-V", "CDE-R")),
        Claim("On ResNet-18, the benchmark's SMS beats CDE", "0.54 against 0.45", beats("SMS-R", "CDE-R")),
    ],
    "ablation_alpha": [
        Claim("α = (2, 1) is the best of six pairs", "0.33 against 0.31", beats("α = (2, 1)", *_ALPHAS))
    ],
    "ablation_topk": [
        Claim("Four patches beat one", "0.48 against 0.42; on EPIC 0.15 against 0.12", beats("k = 4", "k = 1"))
    ],
    "geometry": [
        Claim("Opposite actions learn anti-parallel prototypes", "cosine −1.0", measured("prototypes", _antiparallel)),
        Claim(
            "Adding a prototype to z predicts z̃",
            "cosine 0.98, without a control",
            measured("outcome", _predicts_outcome),
        ),
        Claim("k-NN on the deltas comes close to the head", "Figure 10", measured("neighbours", _neighbours_suffice)),
    ],
    "properties": [
        Claim("δ is independent of the scene", "not measured", measured("independence", _independent)),
        Claim("δ is sparse", "not measured", measured("sparsity", _sparse)),
        Claim("δ is the same on every object", "not measured", measured("invariance", _invariant)),
    ],
    **ACIA_CLAIMS,
    **PLUS_CLAIMS,
    **WORD_CLAIMS,
}
