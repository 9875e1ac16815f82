"""Public data sets, read from the folders that their makers publish."""
