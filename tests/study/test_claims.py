from dataclasses import replace

import pytest

from cdelib.records import read_entries
from cdelib.study._claims import claims_sheet
from cdelib.study._published import PUBLISHED
from cdelib.study._stored import Measurement, book_root


@pytest.fixture
def rows():
    """Records of the book's shape, with chosen OOD scores."""
    template = read_entries(book_root() / "results/multi_object.json")[0]

    def run(label, split_seed, ood):
        settings, split = template.record["settings"] | {"split_seed": split_seed}, {"tests_id": str(split_seed)}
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
    entries = rows({"cde-patch": ours, "slot-avg": [0.1, 0.1, 0.1], "Vanilla-V": [0.5, 0.6, 0.7]})
    _, baselines, oracle = claims_sheet("multi_object", entries, []).cells
    assert "(Vanilla-V)" in baselines[3]
    assert (baselines[4], oracle[4]) == (verdict, "not run")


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
