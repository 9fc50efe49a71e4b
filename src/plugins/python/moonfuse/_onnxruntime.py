"""The libraries that onnxruntime loads: the execution provider, and the custom-op plugin."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path

from ._calls import PathLike
from ._engine import RuleText
from ._errors import ArgumentError, UnsupportedError
from ._results import Rule

_PROVIDER = "MoonfuseExecutionProvider"
_registering = threading.Lock()


def _library(name: str) -> str:
    library = Path(__file__).with_name(name)
    if not library.exists():
        raise UnsupportedError(
            f"this copy of moonfuse was built without onnxruntime's C headers, so it has no {name}; "
            "run `make setup python` or set ORT_INCLUDE, then install it again"
        )
    return str(library)


def ort_library() -> str:
    """The path of the onnxruntime plugin, for SessionOptions.register_custom_ops_library."""
    return _library("libmoonfuse_ort.so")


def rule_paths(rules: Iterable[PathLike] | PathLike) -> list[str]:
    """The provider reads its rules from files, whose paths it gets joined by colons."""
    paths = []
    for rule in [rules] if isinstance(rules, str | os.PathLike | RuleText) else rules:
        if isinstance(rule, Rule | RuleText):
            raise ArgumentError("the provider reads its rules from files, so save this text in one")
        paths.append(os.fspath(rule))
        if ":" in paths[-1]:
            raise ArgumentError(f"the provider cannot take a rule file with a colon in its path: {paths[-1]}")
    return paths


def provider(
    rules: Iterable[PathLike] | PathLike = (),
    *,
    watch: bool = False,
    threads: int | None = None,
    explain: bool = False,
) -> tuple[str, dict[str, str]]:
    """Registers moonfuse's execution provider, and returns an entry for an InferenceSession's `providers`.

    rules    rule files and folders of them, which come before the built-in rules
    watch    takes up saved rule files between runs
    threads  how many the session has, if that is far fewer than the machine's processors
    explain  logs which rules applied, and what was left to onnxruntime and why
    """
    import onnxruntime  # type: ignore[import-untyped]

    paths = rule_paths(rules)
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise UnsupportedError(f"the provider needs onnxruntime 1.24 or newer, not {onnxruntime.__version__}")
    with _registering:
        if all(device.ep_name != _PROVIDER for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(_PROVIDER, _library("libmoonfuse_provider.so"))
    settings = {
        "rules": ":".join(paths),
        "watch": int(watch),
        "threads": threads or 0,
        "explain": int(explain),
    }
    return _PROVIDER, {name: str(value) for name, value in settings.items()}
