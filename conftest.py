import os

# On the tests' few points, compiling UMAP takes far longer than it saves.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
