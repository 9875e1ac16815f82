"""cdelib works with the oldest version of each dependency, except PyTorch, whose old builds take gigabytes."""

import os
import subprocess
import sys
import tomllib

import pytest

CHECKED = [
    "tests/test_open_core.py::test_the_fast_path_has_the_open_models_outputs_and_gradients",
    "tests/models/test_backbones.py",
    *(f"tests/data/test_{name}.py" for name in ("split", "images", "scale", "table", "append", "named", "load")),
    *(f"tests/data/test_{name}.py" for name in ("video", "video_streams")),
    "tests/test_stored.py",
    "-knot words-answer",  # the installed transformers needs a newer huggingface-hub
]


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the oldest SciPy has no wheel for this Python")
def test_the_lower_bounds_hold(pytestconfig, tmp_path):
    def python(*words, **environment):
        command, root = [sys.executable, *words], pytestconfig.rootpath
        done = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    bounds = dict(requirement.split(">=") for requirement in project["dependencies"])
    install = ["-m", "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:", "--target", tmp_path]
    python(*install, "--no-deps", f"timm=={bounds.pop('timm')}")  # or it would bring its own PyTorch
    python(*install, *(f"{name}=={version}" for name, version in bounds.items() if not name.startswith("torch")))
    assert python("-c", "import av; print(av.__file__)", PYTHONPATH=str(tmp_path)).startswith(str(tmp_path))
    lenient = ["-W", "ignore::DeprecationWarning", "-W", "ignore::FutureWarning", "-p", "no:cacheprovider"]
    python(
        "-m",
        "pytest",
        "-q",
        "-m",
        "not slow",
        *lenient,
        *CHECKED,
        PYTHONPATH=str(tmp_path),
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
