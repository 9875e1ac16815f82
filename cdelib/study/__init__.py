"""What the book's notebooks stand on. Private: use `cdelib.Study`."""

__all__: list[str] = []
