import os

# Test processes that each took every core would spend their time waiting for each other.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# On the tests' few points, compiling UMAP takes far longer than it saves.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
