"""`make gpu-book`: its plan and estimate, and the whole route under smoke, in a copy of the book."""

import re

import papermill
import pytest
import torch
from nbclient.exceptions import DeadKernelError

import cdelib
from book import estimate, routes
from book.catalog import ROOT, defaults_of
from book.gpu_route import Card, card_of, cde_notebooks, gpu_book, gpu_plan
from book.notebook_cells import WHEEL
from cdetools.runs.settings import Settings


@pytest.fixture
def card(tmp_path):
    return Card("NVIDIA H100", "paper", tmp_path)


def test_table_1s_headline_comes_first_and_is_not_repeated_on_resuming(card):
    first, second, third, *_ = plan = gpu_plan(card, {}, [])
    assert [stage.notebook for stage in plan[:3]] == ["single_object"] * 3
    assert first.parameters["methods"] == second.parameters["methods"] == ["Vanilla-V", "cde"]
    assert (first.parameters["split_seeds"], second.parameters["split_seeds"]) == ([0], [0, 1, 2])
    assert third.parameters == {
        "profile": "paper",
        "publish": True,
        "tune": 1,
        "split_seeds": [0, 1, 2],
        "settings": {},
    }
    (card.folder / "single_object.ipynb").touch()
    assert gpu_plan(card, {}, []) == plan[2:]


def test_every_notebook_gets_only_parameters_that_it_has(card):
    plan = gpu_plan(card, {"epochs": 3, "split_seeds": [7]}, [])
    assert {"multi_object", "cde_plus"} <= {stage.notebook for stage in plan} == set(cde_notebooks())
    for name, parameters in plan:
        assert parameters.keys() <= defaults_of(name).keys()
        assert (parameters["split_seeds"], parameters["settings"]) == ([7], {"epochs": 3})
    with pytest.raises(cdelib.CdelibError, match="does not run acia_ball"):
        gpu_plan(card, {}, ["acia_ball"])


def test_a_parameter_of_some_notebooks_does_not_reach_the_others_as_a_setting(card):
    plan = dict(gpu_plan(card, {"tune": 3, "shifts": ["systematic"], "scenes": ["hands"], "top_k": 2}, []))
    assert (plan["single_object"]["tune"], plan["geometry"]["scenes"]) == (3, ["hands"])
    assert plan["ablation_losses"]["settings"] == {"top_k": 2}


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="there is a GPU")
def test_without_a_gpu_it_says_so_and_writes_nothing():
    before = sorted((ROOT / "gpu").rglob("*"))
    with pytest.raises(cdelib.CdelibError, match=r"needs a GPU.*PROFILE=smoke"):
        gpu_book("paper", {}, [])
    assert sorted((ROOT / "gpu").rglob("*")) == before


def test_every_card_works_unless_one_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "NVIDIA H100 80GB HBM3")
    devices = routes.devices_of("paper", {})
    assert routes.spread({}, devices) == {"devices": ["cuda:0", "cuda:1"]}
    assert card_of(devices, "paper").folder == ROOT / "gpu/nvidia-h100-80gb-hbm3-paper"
    one = {"device": "cuda:1"}
    assert routes.spread(one, routes.devices_of("paper", one)) == one


def test_the_estimate_counts_each_run_once_and_leaves_out_finished_ones(card):
    stages, settings = gpu_plan(card, {}, ["single_object"]), Settings.model_validate({"epochs": 50, "train_size": 100})
    first, second, rest = estimate.work_left(stages, settings, {}, card.folder)
    assert (first, second) == ((4, 4 * 100 * 50), (8, 8 * 100 * 50))  # two rows under two shifts, on 1 + 2 splits
    assert rest[0] >= (len(defaults_of("single_object")["methods"]) - 2) * 2 * 3
    (card.folder / "results/paper").mkdir(parents=True)
    (card.folder / "results/paper/single_object.json").write_bytes((ROOT / "results/single_object.json").read_bytes())
    assert estimate.work_left(stages, settings, {}, card.folder) == [(0, 0)] * 3


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (papermill.PapermillExecutionError(1, 1, "", "MemoryError", "no room", []), "MemoryError: no room"),
        (DeadKernelError("Kernel died"), "its kernel was killed"),
    ],
)
def test_a_notebook_that_fails_holds_up_no_other(card, monkeypatch, error, said):
    def execute(name, *_, **__):
        if name == "geometry":
            raise error
        return papermill.iorw.load_notebook_node(str(ROOT / "notebooks" / f"{name}.ipynb"))

    monkeypatch.setattr(routes, "execute", execute)
    stages = gpu_plan(card, {}, ["real_world", "geometry", "protocol"])
    with pytest.raises(cdelib.CdelibError, match=f"geometry failed: {said}"):
        routes.run_stages(stages, records=card.folder, pages=card.folder, where="here")
    assert card.notebooks == ["real_world", "protocol"]


@pytest.mark.slow
def test_the_smoke_route_adds_tables_and_verdicts_under_the_machines_name(make, book, page):
    settings = "SETTINGS={device: cpu, shifts: [systematic], epochs: 1}"
    built = make("gpu-book", "PROFILE=smoke", "NOTEBOOKS=single_object", settings)
    assert built.returncode == 0, built.stdout[-2000:] + built.stderr[-4000:]
    assert (book / "_build/html" / WHEEL).is_file()
    assert built.stdout.index("Estimate: ") < built.stdout.index("Vanilla-V [") < built.stdout.index("SMS-R")
    report = cdelib.report(book / "gpu/cpu-smoke/results/smoke/single_object.json")
    assert report.left == []
    assert set(defaults_of("single_object")["methods"]) <= set(report.table["method"].str.partition(" [")[0])
    assert "One object (Table 1), on CPU" in page("gpu/cpu-smoke/single_object.html")
    assert re.search(r"On CPU</span></a></strong>, the .*smoke.* untrained", page("book/claims.html"))
    assert "These runs changed the recipe: epochs = 1." in re.sub(r"<.*?>", "", page("book/claims.html"))
    assert "CDE beats every baseline" in page("gpu/README.html")
    assert "We had no GPU" not in page("gpu/README.html")
    for name in ("results/single_object.json", "figures/single_object-scores.png", "gpu/README.md"):
        assert (book / name).read_bytes() == (ROOT / name).read_bytes()
