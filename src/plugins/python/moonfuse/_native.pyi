from typing import Any, Literal, Protocol, TypeVar

class _Array(Protocol):
    """A numpy array or a torch tensor."""

    def __dlpack__(self) -> Any: ...

_Query = TypeVar("_Query", bound=_Array)

version: str

def sdpa(
    q: _Query,
    k: _Array,
    v: _Array,
    mask: _Array | None = None,
    causal: bool = False,
    scale: float | None = None,
    threads: int | None = None,
    *,
    softcap: float = 0.0,
    window: int = 0,
    dead_row: Literal["nan", "zero"] = "nan",
) -> _Query: ...
def rewrite(
    path: bytes | None,
    data: bytes | None,
    output: bytes | None,
    target: str,
    rules: tuple[tuple[bytes, str | None], ...],
    builtin: bool,
    check: bool,
    /,
) -> tuple[Any, str]: ...
