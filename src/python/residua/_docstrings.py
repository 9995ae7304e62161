"""Gives a function's **options their help and their names, from the program's option table."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from residua._options import HELP

Function = TypeVar("Function", bound=Callable[..., Any])


def _as_keywords(text: str) -> str:
    return re.sub(r"--([a-z0-9-]+)", lambda flag: flag[1].replace("-", "_"), text)


def with_options(options: type, **own_help: str) -> Callable[[Function], Function]:
    """`options` is one of the TypedDicts in _options.py. `own_help` replaces the program's."""

    def describe(function: Function) -> Function:
        names = list(options.__annotations__)
        texts = {name: _as_keywords(HELP[name.replace("_", "-")]) for name in names} | own_help
        entries = [f"{name}: {text}" for name, text in texts.items()]
        lines = [
            textwrap.fill(entry, 88, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for entry in entries
        ]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        # Jupyter completes the keywords that the signature names.
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names
        ]
        vars(function)["__signature__"] = signature.replace(parameters=own + keywords)
        return function

    return describe
