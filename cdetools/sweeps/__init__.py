"""Many runs: grids, workers, Slurm, comparisons and their tables."""
