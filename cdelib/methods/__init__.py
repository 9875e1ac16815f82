"""The methods, one small class each. Private: use the names in `cdelib.__all__`."""

__all__: list[str] = []
