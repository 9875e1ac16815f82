"""The one training loop, the activation cache, device and precision. Private: use the names in `cdelib.__all__`."""

__all__: list[str] = []
