"""What the functions of sdpa compute with. A term only records what is done to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._errors import LimitError

# An operation, the earlier steps that it reads, and its number or table.
Step = tuple[str, tuple[int, ...], object]

MOST_STEPS = 1024
_UFUNCS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%",
    "power": "pow", "negative": "neg", "absolute": "abs", "maximum": "max", "minimum": "min",
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
    "logical_and": "and", "bitwise_and": "and", "logical_or": "or", "bitwise_or": "or",
} | {name: name for name in ("sqrt", "floor", "ceil", "exp", "log", "log1p", "sin", "cos", "tanh")}  # fmt: skip


def _unary(operation: str) -> Callable[[Term], Term]:
    return lambda a: Term(operation, a)


def _binary(operation: str) -> Callable[[Term, Term | float], Term]:
    return lambda a, b: Term(operation, a, b)


def _reflected(operation: str) -> Callable[[Term, Term | float], Term]:
    return lambda a, b: Term(operation, b, a)


class Term:
    """A score, a position, or what is computed from them. It has numpy's operators and simple functions."""

    def __init__(self, operation: str, *operands: Term | float, value: object = None) -> None:
        self.operation, self.value = operation, value
        self.operands = [_as_term(operand) for operand in operands]

    __add__, __radd__ = _binary("+"), _reflected("+")
    __sub__, __rsub__ = _binary("-"), _reflected("-")
    __mul__, __rmul__ = _binary("*"), _reflected("*")
    __truediv__, __rtruediv__ = _binary("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _binary("//"), _reflected("//")
    __mod__, __rmod__ = _binary("%"), _reflected("%")
    __pow__, __rpow__ = _binary("pow"), _reflected("pow")
    __and__, __rand__ = _binary("and"), _reflected("and")
    __or__, __ror__ = _binary("or"), _reflected("or")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]
    __neg__, __abs__, abs = _unary("neg"), _unary("abs"), _unary("abs")
    maximum, minimum = _binary("max"), _binary("min")
    sqrt, floor, ceil = _unary("sqrt"), _unary("floor"), _unary("ceil")
    exp, log, log1p = _unary("exp"), _unary("log"), _unary("log1p")
    sin, cos, tanh, erf, sigmoid = (
        _unary("sin"),
        _unary("cos"),
        _unary("tanh"),
        _unary("erf"),
        _unary("sigmoid"),
    )

    def __invert__(self) -> Term:
        return Term("==", self, 0)

    def where(self, yes: Term | float, no: Term | float) -> Term:
        """`yes` where this is true, and `no` elsewhere."""
        return Term("where", self, yes, no)

    def __bool__(self) -> bool:
        raise TypeError("a term is not true or false yet: write &, |, ~ and where for and, or, not and if")

    def __array__(self, *_: object, **__: object) -> Any:
        raise TypeError("a term is no array: write moonfuse.element(array, index) for array[index]")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Term | float, **options: object) -> Any:
        is_known = method == "__call__" and not options and ufunc.__name__ in _UFUNCS
        return Term(_UFUNCS[ufunc.__name__], *operands) if is_known else NotImplemented

    def __array_function__(
        self, function: Any, _: object, operands: tuple[Term | float, ...], options: object
    ) -> Any:
        return Term("where", *operands) if function.__name__ == "where" and not options else NotImplemented


def _as_term(x: Term | float) -> Term:
    return x if isinstance(x, Term) else Term("number", value=float(x))


def element(table: object, *indices: Term | int) -> Term:
    """`table[indices]` for a numpy array or a torch tensor, in a function of sdpa."""
    return Term("element", *indices, value=table)


def trace(function: Callable[..., Term | float], takes_score: bool) -> list[Step]:
    """The function as an mf_expr_steps."""
    places = ("score", "batch", "head", "query", "key")[not takes_score :]
    steps: list[Step] = []
    numbers: dict[int, int] = {}
    waiting = [_as_term(function(*map(Term, places)))]
    while waiting:
        term = waiting[-1]
        if missing := [operand for operand in term.operands if id(operand) not in numbers]:
            waiting += missing
        elif id(waiting.pop()) not in numbers:
            numbers[id(term)] = len(steps)
            steps.append(
                (term.operation, tuple(numbers[id(operand)] for operand in term.operands), term.value)
            )
        if len(steps) > MOST_STEPS:
            raise LimitError(f"a function of attention may have at most {MOST_STEPS} steps")
    return steps
