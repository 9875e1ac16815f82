"""import-linter holds the order of the rooms. This holds how they import from each other."""

import ast
import importlib
from pathlib import Path

import pytest

import cdelib

PACKAGE = Path(cdelib.__file__).parent
ROOMS = sorted(stub.parent.name for stub in PACKAGE.glob("*/__init__.pyi"))


def test_a_room_takes_only_exported_names_from_another():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("cdelib."):
                _, room, *inside = node.module.split(".")
                private = inside or any(name.name.startswith("_") for name in node.names)
                if private and room in ROOMS and room != path.relative_to(PACKAGE).parts[0]:
                    wrong.append(f"{path.name}: {node.module}")
    assert wrong == []


@pytest.mark.parametrize("name", ["cdelib", *(f"cdelib.{room}" for room in ROOMS)])
def test_every_lazy_export_exists(name):
    module = importlib.import_module(name)
    assert set(module.__all__) <= set(dir(module))
    assert all(hasattr(module, exported) for exported in dir(module))
