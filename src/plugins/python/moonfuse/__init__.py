"""Rewrite ONNX graphs with numerically checked Lua rules; run, compare, time and draw them; and compute attention."""

from . import _native
from ._engine import Engine, RewriteOptions, RuleText, explain, rewrite
from ._errors import (
    ArgumentError,
    Error,
    FileError,
    LimitError,
    ModelError,
    OutOfMemoryError,
    RejectedRewriteWarning,
    RuleError,
    UnsupportedError,
)
from ._model import Graph, Model, Node, Value, load, parse
from ._native import sdpa
from ._onnxruntime import ort_library, provider
from ._report import Report, Suggestion
from ._results import Benchmark, ExampleResults, Explanation, Rule, Suggestions, Verification
from ._terms import Term, element
from ._workbench import Picture, TrialOptions, bench, draft, run, show, suggest, test, verify

__all__ = [
    "ArgumentError",
    "Benchmark",
    "Engine",
    "Error",
    "ExampleResults",
    "Explanation",
    "FileError",
    "Graph",
    "LimitError",
    "Model",
    "ModelError",
    "Node",
    "OutOfMemoryError",
    "Picture",
    "RejectedRewriteWarning",
    "Report",
    "RewriteOptions",
    "Rule",
    "RuleError",
    "RuleText",
    "Suggestion",
    "Suggestions",
    "Term",
    "TrialOptions",
    "UnsupportedError",
    "Value",
    "Verification",
    "bench",
    "draft",
    "element",
    "explain",
    "load",
    "ort_library",
    "parse",
    "provider",
    "rewrite",
    "run",
    "sdpa",
    "show",
    "suggest",
    "test",
    "verify",
]
__version__ = _native.version
