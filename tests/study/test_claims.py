import re
from dataclasses import replace

import pytest

from cdetools.study.claims import CLAIMS, claims_sheet
from cdetools.study.published import PUBLISHED
from cdetools.study.stored import Measurement, book_root
from cdetools.sweeps.entries import read_entries

WEAK = ("Vanilla-R", "Vanilla-V frozen", "slot-avg", "slot-dense", "slot-match")


@pytest.fixture
def rows():
    """Records of the book's shape, with chosen OOD scores."""
    template = read_entries(book_root() / "results/multi_object.json")[0]

    def run(label, split_seed, ood):
        settings = template.record["settings"] | {"split_seed": split_seed, "alpha_contrast": 2, "alpha_sparsity": 1}
        split = template.record["split"] | {"tests_id": str(split_seed)}
        record = template.record | {"settings": settings, "split": split}
        return replace(
            template,
            id=f"{label}{split_seed}",
            label=label,
            record=record,
            metrics=template.metrics | {"ood": {"accuracy": ood}},
        )

    return lambda scores: [run(label, *one) for label, values in scores.items() for one in enumerate(values)]


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ([0.61, 0.72, 0.83], "holds"),
        ([0.39, 0.48, 0.57], "reversed"),
        ([0.7, 0.55, 0.8], "unclear"),
        ([0.9], "too few splits"),
    ],
)
def test_a_claim_is_held_against_the_best_rival(rows, ours, verdict):
    entries = rows({"cde-patch": ours, **dict.fromkeys(WEAK, [0.1] * 3), "Vanilla-V": [0.5, 0.6, 0.7]})
    _, baselines, oracle = claims_sheet("multi_object", entries, []).cells
    assert "(Vanilla-V)" in baselines[3]
    assert (baselines[4], oracle[4]) == (verdict, "not tested")


def test_a_rival_with_fewer_splits_is_met_on_the_shared_ones(rows):
    entries = rows(
        {"cde-patch": [0.5, 0.6, 1, 1], **dict.fromkeys(WEAK, (0.4, 0.4, 0.8, 0.8)), "Vanilla-V": [0.5, 0.5]}
    )
    assert re.match(
        r"0.550 against 0.500 \(Vanilla-V\).* 2 splits", claims_sheet("multi_object", entries, []).cells[1][3]
    )


def test_two_pairs_of_weights_do_not_test_a_claim_about_six(rows):
    entries = rows({"α = (2, 1)": [0.9, 0.91, 0.9], "α = (0, 0)": [0.5, 0.5, 0.5]})
    *_, ours, verdict = claims_sheet("ablation_alpha", entries, []).cells[1]
    assert (ours, verdict) == ("not run: α = (0.1, 1), α = (1, 0.1), α = (0.5, 0.5), α = (1, 2)", "not tested")


def test_rows_that_are_not_what_their_names_say_test_nothing(rows):
    def verdict(entries):
        return claims_sheet("ablation_losses", entries, []).cells[1][4]

    ours, theirs = rows({"all three": [0.9, 0.91, 0.9]}), rows({"cross-entropy only": [0.5, 0.5, 0.5]})
    assert verdict(ours + theirs) == "holds"
    assert verdict(ours + [replace(run, label="cross-entropy only") for run in ours]) == "not tested"
    for run in ours:
        run.record["settings"]["alpha_sparsity"] = 0
    assert verdict(ours + theirs) == "not tested"


@pytest.mark.parametrize("notebook", [name for name in CLAIMS if (book_root() / f"results/{name}.json").is_file()])
def test_a_failed_run_in_every_row_leaves_no_claim_tested(notebook):
    entries = read_entries(book_root() / f"results/{notebook}.json")
    one_of_each = {(run.data, run.label, run.asked["shift"], run.asked["protocol"]): run for run in entries}
    failed = [replace(run, id=None, problem="Out of memory.", record={}, metrics={}) for run in one_of_each.values()]
    assert {row[4] for row in claims_sheet(notebook, entries + failed, []).cells[1:]} == {"not tested"}


@pytest.mark.parametrize(
    ("trained", "untrained", "verdict"),
    [
        (-0.99, -0.2, "holds"),
        (-0.99, -0.95, "holds, but without training too"),
        (-0.6, 0, "partly"),
        (0.1, -1, "fails"),
    ],
)
def test_antiparallel_prototypes_are_judged_beside_their_control(trained, untrained, verdict):
    columns = {
        "encoder": ["trained", "untrained", "trained"],
        "opposite": [True, True, False],
        "cosine": [trained, untrained, 1],
    }
    found = Measurement("prototypes", "", "", {"data": "d", "method": "cde", "split_seed": 0, "seed": 0}, "", columns)
    assert claims_sheet("geometry", [], [found]).cells[1][4] == verdict


@pytest.mark.parametrize("notebook", PUBLISHED)
def test_every_published_row_has_a_row_of_ours(notebook):
    ours = {entry.label for entry in read_entries(book_root() / "results" / f"{notebook}.json")}
    assert all(table.rows.keys() <= ours for table in PUBLISHED[notebook])
