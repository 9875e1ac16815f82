"""What an earlier release stored still opens whole. Never regenerate these files: add a folder for a new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cdelib
from cdelib.methods._registry import results_version
from cdelib.records import read_entries

STORED = Path(__file__).parent / "stored/format-1"
# As the release that wrote them answered: the embedding's start, and the probability of turn_on.
ANSWERS = {
    "cde": ([-0.0229, -0.0157, -0.0181, -0.0044], 0.3312),
    "cde-patch": ([-0.7889, -0.5513, -0.2521, 0.3194], 0.4934),
    "sms": ([3.0297, 2.1581, 1.5656, 2.4693], 0.9996),
}


def test_stored_runs_answer_as_they_did():
    before = np.full((40, 48, 3), 80, np.uint8)
    after = before.copy()
    before[10:30, 10:30], after[10:30, 10:30] = 0, (255, 255, 0)
    runs = {run.settings["method"]: run for run in map(cdelib.load, (STORED / "sweep/runs").iterdir())}
    for method, (embedding, probability) in ANSWERS.items():
        run = runs[method]
        assert run.embed(before, after)[:4] == pytest.approx(embedding, abs=1e-3)
        assert run.predict(before, after).probabilities["turn_on"] == pytest.approx(probability, abs=1e-3)
        assert len(run.predictions) == 54
        assert "Held out: disc, square" in str(run)


def test_a_taught_run_and_a_run_on_images_answer_as_they_did():
    before = np.full((40, 48, 3), 80, np.uint8)
    after = before.copy()
    before[10:30, 10:30], after[10:30, 10:30] = (0, 0, 255), 0
    taught, single = cdelib.load(STORED / "plus"), cdelib.load(STORED / "acia")
    assert taught.predict(before, after).action == "wipe"
    assert taught.embed(before, after)[:3] == pytest.approx([-0.0514, 0.0447, -0.0877], abs=1e-3)
    assert single.predict(before).probabilities["on"] == pytest.approx(0.7121, abs=1e-3)
    assert "Held out: west" in str(single)


@pytest.mark.parametrize("name", ["sweep", "results/sweep.json"])
def test_a_stored_sweep_and_its_summary_report_as_they_did(name):
    assert list(cdelib.report(STORED / name).table["ood"]) == pytest.approx([1 / 3, 1 / 3, 17 / 18, 1])


def test_a_summary_is_read_whatever_the_case_of_its_extension(tmp_path):
    renamed = shutil.copy(STORED / "results/sweep.json", tmp_path / "SWEEP.JSON")
    assert list(cdelib.report(renamed).table["ood"]) == pytest.approx([1 / 3, 1 / 3, 17 / 18, 1])


@pytest.mark.parametrize(("name", "answer"), json.loads((STORED / "methods/answers.json").read_bytes()).items())
def test_each_kind_of_method_answers_as_it_did(name, answer, toy):
    before = np.full((40, 48, 3), 80, np.uint8)
    after = before.copy()
    before[10:30, 10:30], after[10:30, 10:30] = 0, (255, 255, 0)
    run = cdelib.load(STORED / "methods" / name, method=f"{STORED}/methods/mine.py:Concatenate")
    if name == "oracle-mask":  # only a table has masks
        assert run.embed_pairs(toy)[0, :6] == pytest.approx(answer["embedding"], abs=1e-3)
        return
    frames = (before, after) if isinstance(run, cdelib.Run) else (before,)
    assert run.embed(*frames)[:6] == pytest.approx(answer["embedding"], abs=1e-3)
    assert run.predict(*frames).probabilities == pytest.approx(answer["probabilities"], abs=1e-3)


def test_every_run_of_the_book_is_read_and_current():
    entries = [entry for path in (Path(__file__).parents[1] / "results").glob("*.json") for entry in read_entries(path)]
    assert [entry.problem for entry in entries if entry.id and entry.problem] == []
    runs = [entry.record for entry in entries if entry.record and not entry.record["method_source"]]
    assert len({run["id"] for run in runs}) >= 1254
    for run in runs:
        assert run["results_version"] == results_version(run["settings"]["method"], run["settings"]["protocol"])
        assert "edits" not in run


@pytest.mark.filterwarnings("ignore::cdelib.CdelibWarning")
def test_the_command_that_made_a_first_cde_plus_run_still_works_and_keeps_that_run(toy, tmp_path):
    old = cdelib.train(toy, "cde-plus-1", profile="smoke", out=tmp_path)
    record = tmp_path / "settings.json"
    record.write_text(record.read_text().replace('"cde-plus-1"', '"cde-plus"'))
    (tmp_path / "checksums.json").unlink()
    assert "readers" in cdelib.train(toy, "cde-plus", profile="smoke", out=tmp_path).metrics
    assert cdelib.load(tmp_path / "earlier/1").metrics == old.metrics
