import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from toy import BARELY_TRAINED

import cdelib
from cdetools.export import graph

pytestmark = pytest.mark.filterwarnings(BARELY_TRAINED)
ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "examples/predict_onnx.py"


def trained(toy, method="cde", **settings):
    return cdelib.train(toy, method, profile="smoke", precision="fp32", image_size="32x48", **settings)


def opened(path):
    session = onnxruntime.InferenceSession(path)
    return session, {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}


@pytest.mark.parametrize(
    "source", ["cde", "cde-patch", "linear", "vanilla", ROOT / "tests/stored/format-1/plus"], ids=lambda s: Path(s).name
)
def test_the_file_answers_as_the_run_for_any_batch(cli, toy, tmp_path, source):
    run = cdelib.load(source) if isinstance(source, Path) else trained(toy, source)
    assert cli("export", run.path, "--out", tmp_path / "m.onnx")[0] == 0
    session, about = opened(tmp_path / "m.onnx")
    assert (about["actions"], about["size"]) == (run.actions, run.settings["image_size"])
    files = [[toy / f"images/{n}_{side}.png" for n in range(5)] for side in ("before", "after")]
    before, after = (np.stack([Image.open(file).resize(about["size"][::-1]) for file in side]) for side in files)
    for count in (1, 5):
        shares, embedding = session.run(
            ["probabilities", "embedding"], {"before": before[:count], "after": after[:count]}
        )
        pair = [side[count - 1] for side in files]
        assert dict(zip(run.actions, shares[-1], strict=True)) == pytest.approx(
            run.predict(*pair).probabilities, abs=2e-3
        )
        assert embedding[-1] == pytest.approx(run.embed(*pair), abs=5e-3)


@pytest.mark.parametrize(("data", "method", "cause"), [(None, "words", "crops each pair"), ("ball", "erm", "numbers")])
def test_what_no_file_can_do_is_refused(cli, toy, tmp_path, data, method, cause):
    run = cdelib.train(data or toy, method, profile="smoke")
    status, _, error = cli("export", run.path, "--out", tmp_path / "m.onnx")
    assert (status, cause in error, (tmp_path / "m.onnx").exists()) == (1, True, False)


def test_single_images_are_exported_evaluated_and_answered_in_batches(toy, tmp_path):
    rows = cdelib.load_pairs(toy).table.rename(columns={"after": "image", "action": "label", "object": "environment"})
    images = cdelib.load_images(rows[["image", "label", "environment"]], root=toy)
    run = cdelib.train(images, "acia", profile="smoke", precision="fp32")
    assert run.export(tmp_path / "m.onnx")["largest_difference"] < 1e-4
    session, about = opened(tmp_path / "m.onnx")
    pixels = np.stack([Image.open(toy / name) for name in rows["image"][:3]])
    expected = [[answer.probabilities[name] for name in about["labels"]] for answer in run.predict_batch(pixels)]
    assert session.run(None, {"image": pixels})[0] == pytest.approx(np.array(expected), abs=1e-4)
    with pytest.warns(cdelib.CdelibWarning, match="trained on a picture"):
        assert run.evaluate(images)["ood"]["accuracy"] == run.metrics["ood"]["accuracy"]


def test_int8_says_what_it_costs_or_that_it_cannot(cli, toy, tmp_path, monkeypatch):
    run = trained(toy, "linear", epochs=10)
    found, tested = run.export(tmp_path / "m.onnx", int8=True), run.predictions.query("split in ['iid', 'ood']")
    assert found["run_accuracy"] == pytest.approx((tested["action"] == tested["predicted"]).mean())
    assert 0 < found["largest_difference"] < 0.5
    assert b"MatMulInteger" in (tmp_path / "m.onnx").read_bytes()
    monkeypatch.setenv("CDELIB_CACHE", str(tmp_path / "empty"))
    assert "not measured" in cli("export", run.path, "--int8", "--out", tmp_path / "m.onnx")[1]
    assert (
        "On 108 labelled samples" in cli("export", run.path, "--int8", "--out", tmp_path / "m.onnx", "--data", toy)[1]
    )


def test_a_file_that_answers_otherwise_is_not_written_and_no_other_is_replaced(toy, tmp_path, monkeypatch):
    run, forward = trained(toy, "linear", epochs=10), graph.FromPairs.forward
    (tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(cdelib.CdelibError, match="--overwrite"):
        run.export(tmp_path / "mine.onnx")
    monkeypatch.setattr(graph.FromPairs, "forward", lambda self, before, after: forward(self, after, before))
    with pytest.raises(cdelib.CdelibError, match="does not answer as the run does"):
        run.export(tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.slow
def test_the_manuals_script_needs_no_cdelib(toy, tmp_path):
    run, pair = trained(toy, "linear", epochs=10), [toy / f"images/1_{side}.png" for side in ("before", "after")]
    run.export(tmp_path / "m.onnx")
    said = subprocess.check_output(
        [sys.executable, "-X", "importtime", SCRIPT, tmp_path / "m.onnx", *pair], text=True, stderr=subprocess.STDOUT
    )
    assert said.splitlines()[-1].startswith("turn_off ")
    assert "cdelib" not in said and "torch" not in said  # noqa: PT018
    assert SCRIPT.read_text() in (ROOT / "book/manual/deploy.md").read_text(encoding="utf-8")
