"""Rewrite ONNX graphs with numerically checked Lua rules, and compute attention on the CPU."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeVar, overload

from . import _native
from ._errors import (
    ArgumentError,
    Error,
    FileError,
    LimitError,
    ModelError,
    OutOfMemoryError,
    RuleError,
    UnsupportedError,
)
from ._native import sdpa
from ._onnxruntime import ort_library, provider
from ._report import Report

__all__ = [
    "ArgumentError",
    "Error",
    "FileError",
    "LimitError",
    "ModelError",
    "OutOfMemoryError",
    "Report",
    "RuleError",
    "RuleText",
    "UnsupportedError",
    "ort_library",
    "provider",
    "rewrite",
    "sdpa",
]
__version__ = _native.version


class RuleText(NamedTuple):
    """The text of a rule file, and the name that messages give it."""

    text: str
    name: str = "rules.lua"


class _Message(Protocol):
    """An onnx.ModelProto, described so that this package needs no onnx."""

    def SerializeToString(self) -> bytes: ...
    @classmethod
    def FromString(cls, data: bytes, /) -> Self: ...


_Model = TypeVar("_Model", bound=_Message)
_Path = str | os.PathLike[str]
_Bytes = bytes | bytearray | memoryview
_Rules = Iterable[_Path | RuleText] | _Path | RuleText


@overload
def rewrite(
    model: _Path | _Bytes, target: str = ..., rules: _Rules = ..., *, builtin: bool = ..., check: bool = ...
) -> tuple[bytes, Report]: ...
@overload
def rewrite(
    model: _Model, target: str = ..., rules: _Rules = ..., *, builtin: bool = ..., check: bool = ...
) -> tuple[_Model, Report]: ...
@overload
def rewrite(
    model: _Path | _Bytes | _Message,
    target: str = ...,
    rules: _Rules = ...,
    *,
    output: _Path,
    builtin: bool = ...,
    check: bool = ...,
) -> tuple[Path, Report]: ...
def rewrite(
    model: _Path | _Bytes | _Message,
    target: str = "ort",
    rules: _Rules = (),
    *,
    output: _Path | None = None,
    builtin: bool = True,
    check: bool = True,
) -> tuple[Any, Report]:
    """Applies the rules to a model, and returns the new model and the report.

    A ModelProto gives a ModelProto, and a path or bytes give bytes. With `output`, the model is saved
    there and that path is returned; external weights are then copied as a stream, whatever their size.

    target   "ort", "onnx" or "moonfuse"
    rules    rule files, folders of them and RuleTexts, which come before the built-in rules
    builtin  False leaves out the built-in rules
    check    False applies rewrites without checking their numbers
    """
    path = data = None
    if isinstance(model, str | os.PathLike):
        path = os.fsencode(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        data = bytes(model)
    elif hasattr(model, "SerializeToString"):
        data = model.SerializeToString()
    else:
        raise TypeError(f"model must be a path, bytes or a ModelProto, not {type(model).__name__}")
    sources = tuple(
        (os.fsencode(rule.name), rule.text) if isinstance(rule, RuleText) else (os.fsencode(rule), None)
        for rule in ([rules] if isinstance(rules, str | os.PathLike | RuleText) else rules)
    )

    saved_as = None if output is None else os.fsencode(output)
    result, report = _native.rewrite(path, data, saved_as, target, sources, builtin, check)
    if output is not None:
        return Path(output), json.loads(report)
    return model.FromString(result) if hasattr(model, "FromString") else result, json.loads(report)
