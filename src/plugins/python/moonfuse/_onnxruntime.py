"""The libraries that onnxruntime loads: the execution provider, and the custom-op plugin."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path

from ._errors import ArgumentError, UnsupportedError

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


def provider(
    rules: Iterable[str | os.PathLike[str]] | str | os.PathLike[str] = (),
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

    paths = [os.fspath(path) for path in ([rules] if isinstance(rules, str | os.PathLike) else rules)]
    for path in paths:
        if ":" in path:
            raise ArgumentError(f"the provider cannot take a rule file with a colon in its path: {path}")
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
