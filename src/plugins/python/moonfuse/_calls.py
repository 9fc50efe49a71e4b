"""What calls into the library share: text and arrays in the forms that it takes, and Ctrl-C."""

import concurrent.futures
import contextlib
import functools
import importlib.util
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from . import _native

if TYPE_CHECKING:
    import numpy.typing

Array: TypeAlias = "numpy.typing.NDArray[Any]"
PathLike = str | os.PathLike[str]
Names = str | Iterable[str]
Progress = Callable[[str, int, int], object]
_Result = TypeVar("_Result")


def encode(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def encode_all(names: Names | None) -> list[bytes]:
    return [encode(name) for name in ([names] if isinstance(names, str) else names or ())]


def spell_sizes(sizes: Mapping[str, int] | None) -> list[bytes]:
    return encode_all(f"{name}={size}" for name, size in (sizes or {}).items())


def spell_shapes(shapes: Mapping[str, Sequence[int | str | None]] | None) -> list[bytes]:
    def spell(shape: Sequence[int | str | None]) -> str:
        return ",".join("?" if size is None else str(size) for size in shape)

    return encode_all(f"{name}={spell(shape)}" for name, shape in (shapes or {}).items())


def to_array(tensor: tuple[str, list[int], bytearray]) -> Array:
    import numpy

    element_type, shape, data = tensor
    return numpy.frombuffer(data, element_type).reshape(shape)


def from_array(array: Any, element_type: str | None = None) -> tuple[object, str | None]:
    """An array or a tensor, and the type to convert it to. One of ml_dtypes' types travels as float32."""
    import numpy

    if hasattr(array, "detach"):
        return array.detach(), element_type
    if hasattr(array, "__dlpack__") and not isinstance(array, numpy.ndarray):
        return array, element_type
    array = numpy.asarray(array)
    if array.dtype.type.__module__ == "ml_dtypes":
        return array.astype(numpy.float32), element_type or array.dtype.name.replace("_", "")
    return array, element_type


@functools.cache
def _open_runtime(library: bytes) -> object:
    package = importlib.util.find_spec("onnxruntime") if library == b"ort" else None
    installed = (
        sorted(Path(package.origin).parent.glob("capi/libonnxruntime.so*"))
        if package and package.origin
        else []
    )
    return _native.open_runtime(os.fsencode(installed[-1]) if installed else library)


def open_runtime(runtime: PathLike | None) -> object:
    """For "ort", the onnxruntime that this Python would import."""
    return None if runtime is None else _open_runtime(os.fsencode(runtime))


def interruptibly(work: Callable[[object], _Result], locks: Iterable[threading.Lock] = ()) -> _Result:
    """Calls work(cancel) with the locks held, so that Ctrl-C ends it.

    Python handles a signal only between the main thread's instructions. So the work gets a thread of its own,
    and the main thread waits. A second Ctrl-C stops that wait too, and the work then ends by itself.
    """
    cancel = _native.new_cancel()
    outcome: concurrent.futures.Future[_Result] = concurrent.futures.Future()

    def run() -> None:
        try:
            with contextlib.ExitStack() as held:
                for lock in sorted(set(locks), key=id):
                    held.enter_context(lock)
                result = work(cancel)
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)

    if threading.current_thread() is not threading.main_thread():
        run()
        return outcome.result()
    try:
        threading.Thread(target=run, name="moonfuse", daemon=True).start()
        outcome.exception()
    except BaseException:
        _native.request_cancel(cancel)
        concurrent.futures.wait([outcome], timeout=10)
        raise
    return outcome.result()
