"""The code of a user's method, as something to hash: an edit to it makes another run."""

import ast
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from cdelib._util import PACKAGE, STARTED, needs_restart
from cdelib.settings import Options

_FIRST_SEEN: dict[Path, tuple[Any, str]] = {}


def file_of(cls: type) -> Path | None:
    """None for a class from a notebook, a prompt, the running script or the inside of a function."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(file) if file and cls.__module__ != "__main__" and "<locals>" not in cls.__qualname__ else None


def code_of(cls: type) -> Any:
    """The text of the class's file, with those of the files beside it that it imports, if any."""
    if file_of(cls) is None:
        return list(_behaviour(cls, set()))
    texts = _texts(sys.modules[cls.__module__])
    return texts if len(texts) > 1 else texts[0]


def _texts(module: ModuleType) -> list[str]:
    path = Path(module.__file__ or "")
    root = path.parents[module.__name__.count(".") + (path.name == "__init__.py")]
    # Beside an installed package lie all the others, which are not the user's code.
    own_package = module.__name__.partition(".")[0] if _is_installed(path) else ""
    files = {path: module.__name__}
    for file in (waiting := [path]):
        for name in _imports_in(file, files[file]):
            place = root.joinpath(*name.split("."))
            found = next((one for one in (place.with_suffix(".py"), place / "__init__.py") if one.is_file()), None)
            if found and found not in files and name.partition(".")[0] != "cdelib" and name.startswith(own_package):
                files[found] = name
                waiting.append(found)
    return [_loaded_text(file, sys.modules.get(name)) for file, name in files.items()]


def _imports_in(file: Path, module: str) -> Iterator[str]:
    """The names that may be modules, wherever in the file they are imported."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    with suppress(SyntaxError, ImportError):  # importing that file will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _loaded_text(file: Path, module: ModuleType | None) -> str:
    """The file's text, provided that this is the code that Python runs."""
    text = importlib.util.decode_source(file.read_bytes())  # the same for any line ending, with or without a BOM
    if module is None or module.__spec__ is None:  # not imported yet, or imported by its content
        return text
    spec, first = _FIRST_SEEN.get(file, (None, ""))
    if spec is not module.__spec__:  # a reloaded module has a new one
        if file.stat().st_mtime > STARTED and not _is_compiled_from(module, text):
            raise needs_restart(file.name)
        _FIRST_SEEN[file] = module.__spec__, text
    elif text != first:
        raise needs_restart(file.name)
    return text


def _is_compiled_from(module: ModuleType, text: str) -> bool:
    """Judged by its functions and its classes' methods."""
    compiled = [compile(text, module.__file__ or "", "exec", dont_inherit=True)]
    for code in compiled:
        compiled += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    members = [*vars(module).values()]
    members += [member for one in members if inspect.isclass(one) for member in vars(one).values()]
    loaded = [one.__code__ for one in members if isinstance(one, FunctionType)]
    return all(code in compiled for code in loaded if code.co_filename == module.__file__)


def _is_installed(file: Path) -> bool:
    return (
        "site-packages" in file.parts
        or "dist-packages" in file.parts
        or file.is_relative_to(sysconfig.get_path("stdlib"))
    )


def _local_texts(name: str | None) -> list[str]:
    """For a notebook's class that uses the module `name`: its text, if it is the user's own."""
    module = sys.modules.get(name or "")
    file = Path(getattr(module, "__file__", None) or "")
    local = file.suffix == ".py" and file.is_file() and not _is_installed(file) and not file.is_relative_to(PACKAGE)
    return _texts(module) if module and local and name != "__main__" else []


def _behaviour(thing: Any, seen: set[int]) -> Iterator[str]:
    """What stands in for the source of a class without a file: its bytecode, and the functions and values it uses."""
    if isinstance(thing, staticmethod | classmethod | property):
        thing = thing.fget if isinstance(thing, property) else thing.__func__
    if isinstance(thing, CodeType):
        yield f"{thing.co_code.hex()} {thing.co_names}"
        yield from _behaviour(thing.co_consts, seen)
    elif isinstance(thing, list | tuple | dict):
        for member in thing.items() if isinstance(thing, dict) else thing:
            yield from _behaviour(member, seen)
    elif isinstance(thing, set | frozenset):
        yield repr(sorted(map(repr, thing)))
    elif isinstance(thing, str | int | float | None):
        yield repr(thing)
    elif id(thing) not in seen:
        seen.add(id(thing))
        yield from _behaviour(_parts(thing), seen)


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, FunctionType):
        thing = inspect.unwrap(thing)
        if thing.__module__ != "__main__" and "<locals>" not in thing.__qualname__:
            return [thing.__qualname__, *_local_texts(thing.__module__)]
        used = [thing.__globals__.get(name) for name in _names_in(thing.__code__)]
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, used, enclosed]
    # Options need no hash: their values are part of the settings.
    if inspect.isclass(thing) and not issubclass(thing, Options) and thing.__module__ != "builtins":
        members = {k: v for k, v in vars(thing).items() if not k.startswith("__") or isinstance(v, FunctionType)}
        if file_of(thing):
            return [thing.__qualname__, *_local_texts(thing.__module__)]
        return [sorted(members.items()), list(thing.__bases__)]
    return _local_texts(thing.__name__) if isinstance(thing, ModuleType) else []


def _names_in(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant)]
    return [*code.co_names, *inner]
