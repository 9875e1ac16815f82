"""From a method's name to its class: a built-in one, `module:Class`, `file.py:Class`, or the class itself."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from cdelib._util import CdelibError, did_you_mean, digest
from cdelib.methods._base import Method
from cdelib.methods._environment_options import EVERY_METHOD
from cdelib.settings import Options


@dataclass(frozen=True)
class MethodSpec:
    name: str  # free of folders, so that it is the same on every machine
    cls: type[Method]
    source: str | None = None  # a hash of a user's code; built-in code is covered by the results version
    address: str | None = None  # what finds it again in another process; None for a class without a file


def find_method(method: str | type[Method] | MethodSpec) -> MethodSpec:
    if isinstance(method, MethodSpec):
        return method
    if not isinstance(method, str):
        return _from_class(_checked(method, repr(method)))
    if method in EVERY_METHOD:
        module, name = EVERY_METHOD[method][0].split(":")
        cls = getattr(importlib.import_module(f"cdelib.methods.{module}"), name)
        return MethodSpec(method, cls, address=method)
    place, _, name = method.rpartition(":")
    if not place:
        raise CdelibError(
            f"There is no method {method!r}.{did_you_mean(method, EVERY_METHOD)} "
            f"Choose from {', '.join(EVERY_METHOD)}, "
            "or name your own as file.py:Class or module:Class."
        )
    try:
        loaded = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except Exception as error:
        raise CdelibError(f"Cannot load the method {method}: {type(error).__name__}: {error}") from error
    return _from_class(_checked(getattr(loaded, name, None), method))


def _checked(cls: Any, name: str) -> type[Method]:
    if not (inspect.isclass(cls) and issubclass(cls, Method)):
        raise CdelibError(f"The method {name} is not a subclass of cdelib.Method. Check the class's name and base.")
    for needed in ("update", "predict"):
        if getattr(cls, needed) is getattr(Method, needed):
            raise CdelibError(f"The method {name} must define {needed}(self, batch).")
    if not (inspect.isclass(cls.Options) and issubclass(cls.Options, Options)):
        raise CdelibError(f"{name}.Options must be a subclass of cdelib.Options.")
    return cls


def _import_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve()
    source = path.read_bytes()
    # Named by its place and content, so that an edited file is read again and an unchanged one is not.
    name = f"_cdelib_method_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        sys.path.append(str(path.parent))  # it may import the files beside it, as a script can
        try:
            exec(compile(source, module.__file__, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _from_class(cls: type[Method]) -> MethodSpec:
    file = _file_of(cls)
    own: list[Any] = [
        base for base in cls.__mro__ if issubclass(base, Method) and not base.__module__.startswith("cdelib.")
    ]
    sources = [_text_of(base, path) if (path := _file_of(base)) else list(_behaviour(base, set())) for base in own]
    place = cls.__module__ if "." in cls.__module__ else file  # a package's module may import relatively
    name = f"{file.name if file else '__main__'}:{cls.__name__}"
    return MethodSpec(name, cls, digest(sources), f"{place}:{cls.__name__}" if file else None)


def _file_of(cls: type) -> Path | None:
    """None for a class from a notebook, a prompt, the running script or the inside of a function."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(file) if file and cls.__module__ != "__main__" and "<locals>" not in cls.__qualname__ else None


@functools.cache
def _text_of(cls: Any, path: Path) -> str:
    """Read once for each class: editing the file later does not change a class that is already loaded."""
    return importlib.util.decode_source(path.read_bytes())  # the same for any line ending, with or without a BOM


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
            return [thing.__qualname__]
        used = [thing.__globals__.get(name) for name in _names_in(thing.__code__)]
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, used, enclosed]
    # Options need no hash: their values are part of the settings.
    if inspect.isclass(thing) and not issubclass(thing, Options) and thing.__module__ != "builtins":
        members = {k: v for k, v in vars(thing).items() if not k.startswith("__") or isinstance(v, FunctionType)}
        return [thing.__qualname__] if _file_of(thing) else [sorted(members.items()), list(thing.__bases__)]
    return []


def _names_in(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant)]
    return [*code.co_names, *inner]
