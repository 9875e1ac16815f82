import os
import tempfile
from pathlib import Path

# On the tests' few points, compiling UMAP takes far longer than it saves.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")

_IPYTHON = tempfile.TemporaryDirectory()

# A short-lived kernel would spend a fifth of its time searching torch's modules for garbage, on import and on exit.
_SELDOM_COLLECT = """
import atexit, gc
gc.set_threshold(200_000)
atexit.register(gc.freeze)
del atexit, gc
"""


def pytest_configure():
    """The tests' kernels get a profile of their own, and leave the user's settings and history alone."""
    startup = Path(_IPYTHON.name) / "profile_default/startup"
    startup.mkdir(parents=True)
    (startup / "seldom_collect.py").write_text(_SELDOM_COLLECT)
    os.environ["IPYTHONDIR"] = _IPYTHON.name


def pytest_unconfigure():
    _IPYTHON.cleanup()
