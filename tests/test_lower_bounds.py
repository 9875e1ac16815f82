"""cdelib works with the oldest timm, SciPy and Pillow that pyproject.toml allows."""

import os
import re
import subprocess
import sys

import pytest

CHECKED = [
    "tests/test_open_core.py::test_the_fast_path_has_the_open_models_outputs_and_gradients",
    "tests/models/test_backbones.py",
    "tests/data/test_split.py",
    "tests/data/test_images.py",
    "tests/test_stored.py",
]


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="that SciPy has no wheel for this Python")
def test_the_lower_bounds_hold(pytestconfig, tmp_path):
    declared = (pytestconfig.rootpath / "pyproject.toml").read_text(encoding="utf-8")
    # NumPy joins them because that SciPy needs NumPy 1.
    bounds = dict(re.findall(r'"(timm|scipy|pillow|numpy|pandas|scikit-learn)>=([\d.]+)"', declared))
    pins = [f"{name}=={version}{'.*' * (version.count('.') < 2)}" for name, version in bounds.items()]
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--only-binary",
        ":all:",
        "--target",
        tmp_path,
    ]
    subprocess.run([*install, *pins, "pytz", "tzdata"], check=True)

    def python(*words):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, *words], cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert python("-c", "import scipy; print(scipy.__version__)").strip() == bounds["scipy"]
    python(
        "-m",
        "pytest",
        "-q",
        "-m",
        "not slow",
        "-p",
        "no:cacheprovider",
        "-W",
        "ignore::DeprecationWarning",
        "-W",
        "ignore::FutureWarning",
        *CHECKED,
    )
