"""After an edit, no result of the old code is passed off as the new one's."""

import importlib
import os
import shutil
import subprocess
import sys
import time

import pytest
from toy import BARELY_TRAINED, OWN_METHOD, write_pairs

import cdelib
from cdetools.runs import edits
from cdetools.runs.activations import encoding_key
from cdetools.runs.registry import EVERY_METHOD, find_method
from scripts import hashes

pytestmark = pytest.mark.filterwarnings(BARELY_TRAINED)
WITH_A_NEIGHBOUR = "from helper import scaled\n" + OWN_METHOD.replace(
    "self.optimizer, loss", "self.optimizer, scaled(loss)"
)


@pytest.fixture
def edit(monkeypatch):
    """As if the library had been imported with this file edited."""
    return lambda name: monkeypatch.setitem(edits._EDITS, name, "edited")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    yield tmp_path
    for name in ("mine", "helper", "deeper"):
        sys.modules.pop(name, None)


def test_train_says_why_it_trains_again_and_keeps_the_old_run(toy, tmp_path, cli, edit):
    words = ["train", toy, "--profile", "smoke", "--out", tmp_path]
    cli(*words)
    first = cdelib.load(tmp_path).record["id"]
    edit("losses.py")
    status, _, said = cli(*words)
    assert status == 0
    assert "cdelib/losses.py differs from the released file" in said
    assert cdelib.load(tmp_path).record["id"] != first == cdelib.load(tmp_path / "earlier/1").record["id"]
    assert "already finished" in cli(*words)[2]
    assert "[edited code]" in str(cdelib.report(tmp_path))


def test_an_edit_to_one_method_retrains_only_it_and_those_built_on_it(toy, tmp_path, edit):
    grid = {"data": toy, "methods": ["cde", "cde-acia", "linear"], "profile": "smoke", "out": tmp_path, "epochs": 1}
    cdelib.sweep(**grid)
    edit("methods/cde.py")
    assert [line.split()[0] for line in cdelib.sweep(**grid, dry_run=True).left] == ["cde", "cde-acia"]
    edit("training/_loop.py")
    assert len(cdelib.sweep(**grid, dry_run=True).left) == 3


def test_cached_activations_follow_the_backbones_code_alone(toy, edit):
    backbone = cdelib.train(toy, profile="smoke").method.backbone
    released = encoding_key(backbone)
    edit("losses.py")
    edit("models/delta.py")
    assert encoding_key(backbone) == released
    edit("models/_fast/transformer.py")
    assert encoding_key(backbone) != released


def test_an_edit_after_import_asks_for_a_restart(toy, tmp_path, monkeypatch):
    monkeypatch.setitem(edits._IMPORTED, "losses.py", "as it was")
    for call in (lambda: cdelib.train(toy), lambda: cdelib.sweep(data=toy, out=tmp_path)):
        with pytest.raises(cdelib.CdelibError, match=r"cdelib/losses\.py was edited after .* Restart the kernel"):
            call()


def test_a_neighbours_neighbour_counts_and_a_stranger_does_not(folder, toy, cli):
    (folder / "mine.py").write_text(WITH_A_NEIGHBOUR)
    (folder / "helper.py").write_text("def scaled(loss):\n    from deeper import K\n    return K * loss\n")
    (folder / "deeper.py").write_text("K = 1\n")
    words = ["train", toy, "--profile", "smoke", "--method", f"{folder}/mine.py:Concatenate", "--out", folder / "run"]
    assert cli(*words)[0] == 0
    (folder / "stranger.py").write_text("K = 3\n")
    assert "already finished" in cli(*words)[2]
    (folder / "deeper.py").write_text("K = -1.0\n")
    assert "deeper.py was edited after Python imported it" in cli(*words)[2]
    importlib.reload(sys.modules["deeper"])
    assert "or of a file that it imports, has changed" in cli(*words)[2]
    assert (
        cdelib.load(folder / "run").history["loss"].iloc[-1]
        > cdelib.load(folder / "run/earlier/1").history["loss"].iloc[-1]
    )


def test_a_module_edited_before_its_first_use_asks_for_a_restart(folder):
    (folder / "mine.py").write_text(OWN_METHOD)
    module = importlib.import_module("mine")
    (folder / "mine.py").write_text(OWN_METHOD.replace("dim=1", "dim=-1"))
    os.utime(folder / "mine.py", (time.time() + 2,) * 2)
    with pytest.raises(cdelib.CdelibError, match="Restart the kernel"):
        find_method(module.Concatenate)
    assert find_method(importlib.reload(module).Concatenate).source


def test_a_notebooks_class_follows_the_files_that_it_uses(folder):
    def source(factor):
        (folder / "helper.py").write_text(f"def scaled(loss):\n    return {factor} * loss\n")
        sys.modules.pop("helper", None)
        exec(WITH_A_NEIGHBOUR, cells := {"__name__": "__main__"})
        return find_method(cells["Concatenate"]).source

    assert source(1) == source(1) != source(2.0)


@pytest.mark.slow
def test_every_method_still_gives_its_pinned_losses(tmp_path):
    pairs, pinned = write_pairs(tmp_path / "toy"), hashes.read_json(hashes.PINNED)
    assert [m for m in EVERY_METHOD if not hashes.same_figures(hashes.smoke_figures(m, pairs), pinned[m])] == []


RENEW = "from scripts import hashes; from cdelib.methods._environment_options import EVERY_METHOD as M\n"
RENEW += "[M.pop(name) for name in list(M) if name not in ('cde', 'linear')]; hashes.renew()"


@pytest.mark.slow
def test_a_real_edit_is_noticed_and_renewing_raises_only_the_versions_that_moved(pytestconfig, tmp_path):
    for name in ("cdelib", "scripts"):
        shutil.copytree(pytestconfig.rootpath / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "tests").mkdir()
    shutil.copy(pytestconfig.rootpath / "tests/toy.py", tmp_path / "tests")

    def python(*words):
        return subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)

    file, before = tmp_path / "cdelib/losses.py", hashes.read_json(hashes.VERSIONS)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert "losses.py" not in python("-m", "scripts.hashes", "--check").stderr
    file.write_text(file.read_text(encoding="utf-8").replace("size = _at", "size = 3000 * _at"), encoding="utf-8")
    assert "losses.py" in python("-m", "scripts.hashes", "--check").stderr
    assert "cde gives other results" in python("-c", RENEW).stdout
    assert hashes.read_json(tmp_path / "cdelib/results_versions.json") == before | {"cde": before.get("cde", 1) + 1}
    assert python("-m", "scripts.hashes", "--check").returncode == 0
