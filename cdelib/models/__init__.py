"""Backbones, delta encoders, poolings and baseline heads. Private: use the names in `cdelib.__all__`."""

__all__: list[str] = []
