"""One run: its settings, the loop, the cache and fast blocks, its folder and its report."""
