"""Reading gin files, and making the TensorFlow-free settings known to gin.

Those classes do not import gin themselves, because workers and the launcher load them too.
"""

import contextlib
import functools
import inspect
import io
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gin

from compiler_rl import problems
from compiler_rl.collect.cluster.settings import Cluster
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.executor import Executor
from compiler_rl.corpus.flags import CorpusFlags
from compiler_rl.errors import InputError
from compiler_rl.problems.problem import Problem
from compiler_rl.storage import files

_PACKAGE = Path(__file__).parent
# Inside the package when installed from a wheel, beside it in a checkout.
GIN_DIRECTORY = next(
    (path for path in (_PACKAGE / "gin_configs",) if path.is_dir()), _PACKAGE.parent / "gin_configs"
)
_PLAIN_TYPES: dict[object, tuple[Any, str]] = {
    bool: (bool, "True or False"),
    int: (int, "a whole number"),
    float: (int | float, "a number"),
    str: (str, "a string in quotes"),
}


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """A block that starts without gin bindings, and after which the earlier ones are back."""
    # gin's own way, through `config_str`, loses every value that has no literal.
    state = gin.config
    stores = (state._CONFIG, state._IMPORTS, state._SINGLETONS, state._OPERATIVE_CONFIG)
    saved, was_locked = [store.copy() for store in stores], gin.config_is_locked()
    gin.clear_config()
    try:
        yield
    finally:
        gin.clear_config()
        for store, content in zip(stores, saved, strict=True):
            store.update(content)
        state._set_config_is_locked(was_locked)


def load(gin_files: Sequence[str], bindings: Sequence[str]) -> None:
    """Parses `gin_files`, each a path or a shipped name like inlining/ppo.gin, then `bindings`."""
    _register()
    for name in gin_files:
        with _blaming(f"The gin file {name}"):
            gin.parse_config_file(str(_find(name)))
    for binding in bindings:
        with _blaming(f"The gin binding {binding!r}"):
            gin.parse_config(binding)


def bound(configurable: Any, **defaults: Any) -> dict[str, Any]:
    """`defaults`, overridden by what gin binds for `configurable`."""
    name = configurable.__name__
    with _blaming(f"A gin binding of {name}"):  # Macros are looked up only now.
        bindings = gin.get_bindings(configurable)
    for parameter in inspect.signature(configurable).parameters.values():
        types, kind = _PLAIN_TYPES.get(parameter.annotation, (object, ""))
        if parameter.name in bindings and not isinstance(bindings[parameter.name], types):
            raise InputError(
                f"The gin setting {name}.{parameter.name} is {bindings[parameter.name]!r}. "
                f"Give it {kind}."
            )
    return {**defaults, **bindings}


def register_problem(name: str) -> type[Problem]:
    """Makes its settings known to gin, which must come before `load` for one from outside."""
    _register()
    return _registered(problems.find(name))


def problem(name: str) -> Problem:
    problem_class = register_problem(name)
    return problem_class(**bound(problem_class))


def collector(chosen: Problem, executor: Executor) -> Collector:
    _register()
    return Collector(chosen, executor, **bound(Collector))


def corpus_flags() -> CorpusFlags:
    _register()
    return CorpusFlags(**bound(CorpusFlags))


def cluster() -> Cluster:
    _register()
    return Cluster(**bound(Cluster))


@functools.cache
def _register() -> None:
    gin.add_config_file_search_path(str(GIN_DIRECTORY))
    # gin's own reader stumbles over a BOM, and a registered one comes after it.
    gin.config._FILE_READERS.insert(0, (_open_gin_file, os.path.isfile))
    # gin logs this error for each place where an `include` is not, before it finds the file.
    logging.getLogger().addFilter(lambda record: not str(record.msg).startswith("Path not found"))
    gin.register(Collector, module="collect", allowlist=["timeout"])
    gin.register(Cluster, module="collect")
    gin.register(CorpusFlags, module="corpus")
    for problem_class in problems.classes().values():
        _registered(problem_class)


@functools.cache
def _registered(problem_class: type[Problem]) -> type[Problem]:
    try:
        gin.register(problem_class, module="problems")
    except ValueError:
        raise InputError(
            f"gin cannot take the class {problem_class.__name__} of the problem "
            f"{problem_class.name}. Give it a name that no other problem's class has."
        ) from None
    return problem_class


def _open_gin_file(path: str) -> io.StringIO:
    file = io.StringIO(files.read_text(Path(path)))
    file.name = path  # gin's errors show it.
    return file


def _find(name: str) -> Path:
    for path in (Path(name), GIN_DIRECTORY / name):
        if path.is_file():
            return path
    shipped = sorted(str(path.relative_to(GIN_DIRECTORY)) for path in GIN_DIRECTORY.glob("*/*.gin"))
    raise InputError(f"There is no gin file {name}. Give a path, or one of: {', '.join(shipped)}.")


@contextlib.contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # gin lets through whatever its tokenizer or an import raises.
        cause = re.sub(r"\s+", " ", inspect.cleandoc(str(error)))
        raise InputError(
            f"{what} is wrong: {cause}\nWrite Name.parameter=value, with strings in quotes. "
            "docs/settings.md lists the names."
        ) from None
