"""Offering a package's public names without importing them. The `__init__.pyi` files list them for editors."""

import importlib
import time
from collections.abc import Callable

STARTED = time.time()  # a file that is newer than this may differ from the code that runs


def offer(homes: dict[str, str]) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from the module that each name is in, or is."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"cdelib has no {name!r} here")
        module = importlib.import_module(homes[name])
        return module if homes[name] == f"cdelib.{name}" else getattr(module, name)

    return find, lambda: list(homes), list(homes)
