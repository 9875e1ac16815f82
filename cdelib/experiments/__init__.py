"""Settings, run records and sweeps. Private: use the names in `cdelib.__all__`."""

__all__: list[str] = []
