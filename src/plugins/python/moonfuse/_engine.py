"""Engines, which hold loaded rules and rewrite with them."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack, overload

from . import _native
from ._calls import (
    Names,
    PathLike,
    Progress,
    encode,
    encode_all,
    interruptibly,
    open_runtime,
    spell_shapes,
    spell_sizes,
)
from ._errors import RejectedRewriteWarning
from ._model import File, InMemory, Message, Model, Source, load
from ._report import Report
from ._results import Explanation, Result, Rewritten, Rule


class RuleText(NamedTuple):
    """The text of a rule file, and the name that messages give it."""

    text: str
    name: str = "rules.lua"


Rules = Iterable[PathLike | RuleText] | PathLike | RuleText
_Proto = TypeVar("_Proto", bound=Message)


class RewriteOptions(TypedDict, total=False):
    """The flags of `moonfuse rewrite`."""

    check: bool  # False applies rewrites without checking their numbers
    skip: Names
    assume: Names
    sizes: Mapping[str, int]  # {"batch": 1}
    shapes: Mapping[str, Sequence[int | str | None]]  # {"input_ids": [1, "seq"]}
    inputs: Names
    outputs: Names
    opset: int
    stage: str  # stops after "cleanup", "raise", "absorb" or "lower"
    runtime: PathLike  # "ort" or a libonnxruntime.so, for checks of the ops that moonfuse cannot run
    progress: Progress  # called as progress(task, done, total); it must not use the model


class EngineAndRewriteOptions(RewriteOptions, total=False):
    builtin: bool
    memory: int
    seconds: float


def check_keywords(given: Mapping[str, object], known: Any) -> None:
    for name in given.keys() - known.__optional_keys__:
        raise TypeError(f"there is no option {name!r}, only {', '.join(sorted(known.__optional_keys__))}")


def engine_options(
    rules: Rules, builtin: bool = True, memory: int | None = None, seconds: float | None = None
) -> dict[str, Any]:
    def source(rule: PathLike | RuleText) -> tuple[bytes, str | None]:
        if isinstance(rule, Rule):
            rule = RuleText(rule)
        return (
            (os.fsencode(rule.name), rule.text) if isinstance(rule, RuleText) else (os.fsencode(rule), None)
        )

    sources = [
        source(rule) for rule in ([rules] if isinstance(rules, str | os.PathLike | RuleText) else rules)
    ]
    return {"rules": sources, "no_builtin": not builtin, "lua_memory": memory, "lua_seconds": seconds}


def _warn_of_rejections(report: Result, stacklevel: int) -> None:
    for name, rule in report["rules"].items():
        if rule["rejected"]:
            first = rule["rejections"][0]
            warnings.warn(
                f"{rule['rejected']} of the rewrites by rule {name} ({first['file']}:{first['line']}) would "
                f"change the results, and were left out: {first['text']}",
                RejectedRewriteWarning,
                stacklevel=stacklevel,
            )


class Engine:
    """Rules that stay loaded, and remember their checks from one model to the next. Any thread may use it.

    rules    rule files, folders of them and RuleTexts, which come before the built-in rules
    builtin  False leaves out the built-in rules
    memory   the bytes that rules may hold
    seconds  how long a rule may run at a stretch
    """

    def __init__(
        self,
        rules: Rules = (),
        *,
        builtin: bool = True,
        memory: int | None = None,
        seconds: float | None = None,
    ) -> None:
        self._options = engine_options(rules, builtin, memory, seconds)
        self._handle = interruptibly(lambda _: _native.new_engine(self._options, []))

    def reload(self, rules: Rules | None = None) -> None:
        """Reads the rules again, or these in their place. If that raises, the last good rules stay."""
        options = (
            self._options if rules is None else {**self._options, "rules": engine_options(rules)["rules"]}
        )
        interruptibly(lambda _: _native.reload(self._handle, options, []))
        self._options = options

    def _apply(
        self, source: Source, target: str, options: RewriteOptions, **more: object
    ) -> tuple[Model, tuple[bytes, bytes, bytes]]:
        """Rewrites a model that is not the caller's."""
        check_keywords(options, RewriteOptions)
        model = source.copy() if isinstance(source, Model) else load(source)
        stage = options.get("stage")
        settings = {
            "target": encode(target),
            "no_check": not options.get("check", True),
            "skip": encode_all(options.get("skip")),
            "assume": encode_all(options.get("assume")),
            "sizes": spell_sizes(options.get("sizes")),
            "shapes": spell_shapes(options.get("shapes")),
            "inputs": encode_all(options.get("inputs")),
            "outputs": encode_all(options.get("outputs")),
            "opset": options.get("opset"),
            "last_stage": None if stage is None else encode(stage),
            "runtime": open_runtime(options.get("runtime")),
            **more,
        }

        def work(cancel: object) -> tuple[bytes, bytes, bytes]:
            return _native.rewrite(
                model._handle, self._handle, {**settings, "monitor": (cancel, options.get("progress"))}, []
            )

        # A copy reads its weights through its original.
        return model, interruptibly(work, [source._lock] if isinstance(source, Model) else [])

    def _rewrite(self, source: Source, target: str, output: PathLike | None, options: RewriteOptions) -> Any:
        model, parts = self._apply(
            source, target, options, output=None if output is None else os.fsencode(output)
        )
        report = Result(parts)
        _warn_of_rejections(report, stacklevel=4)
        if output is not None:
            return Rewritten((Path(output), report))
        if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
            return Rewritten((bytes(model), report))
        return Rewritten(
            (source.FromString(bytes(model)) if hasattr(source, "FromString") else model, report)
        )

    @overload
    def rewrite(
        self, model: Source, target: str = ..., *, output: PathLike, **options: Unpack[RewriteOptions]
    ) -> tuple[Path, Report]: ...
    @overload
    def rewrite(
        self, model: File, target: str = ..., **options: Unpack[RewriteOptions]
    ) -> tuple[bytes, Report]: ...
    @overload
    def rewrite(
        self, model: _Proto, target: str = ..., **options: Unpack[RewriteOptions]
    ) -> tuple[_Proto, Report]: ...
    @overload
    def rewrite(
        self, model: InMemory, target: str = ..., **options: Unpack[RewriteOptions]
    ) -> tuple[Model, Report]: ...
    def rewrite(
        self,
        model: Source,
        target: str = "ort",
        *,
        output: PathLike | None = None,
        **options: Unpack[RewriteOptions],
    ) -> Any:
        """As `moonfuse.rewrite`, with this engine's rules."""
        return self._rewrite(model, target, output, options)

    def explain(
        self,
        model: Source,
        rule: str,
        target: str = "ort",
        *,
        all: bool = False,
        **options: Unpack[RewriteOptions],
    ) -> Explanation:
        """Where a rule matches, and where it comes nearest. With `all`, it prints every miss and node."""
        return Explanation(
            self._apply(model, target, options, explain=encode(rule), explain_all=all)[1], rule
        )


@overload
def rewrite(
    model: Source,
    target: str = ...,
    rules: Rules = ...,
    *,
    output: PathLike,
    **options: Unpack[EngineAndRewriteOptions],
) -> tuple[Path, Report]: ...
@overload
def rewrite(
    model: File, target: str = ..., rules: Rules = ..., **options: Unpack[EngineAndRewriteOptions]
) -> tuple[bytes, Report]: ...
@overload
def rewrite(
    model: _Proto, target: str = ..., rules: Rules = ..., **options: Unpack[EngineAndRewriteOptions]
) -> tuple[_Proto, Report]: ...
@overload
def rewrite(
    model: InMemory, target: str = ..., rules: Rules = ..., **options: Unpack[EngineAndRewriteOptions]
) -> tuple[Model, Report]: ...
def rewrite(
    model: Source,
    target: str = "ort",
    rules: Rules = (),
    *,
    output: PathLike | None = None,
    **options: Unpack[EngineAndRewriteOptions],
) -> Any:
    """Applies the rules to a model, which stays as it is. Returns the new model and the report.

    A ModelProto gives a ModelProto, a path or bytes give bytes, and all else gives a Model. With `output`, the
    model is saved there and that path is returned; external weights are then copied as a stream, whatever their
    size. The options are those of Engine and RewriteOptions. A rejected rewrite raises a RejectedRewriteWarning.
    """
    engine = Engine(
        rules,
        builtin=options.pop("builtin", True),
        memory=options.pop("memory", None),
        seconds=options.pop("seconds", None),
    )
    return engine._rewrite(model, target, output, options)


def explain(
    model: Source,
    rule: str,
    target: str = "ort",
    rules: Rules = (),
    *,
    all: bool = False,
    **options: Unpack[RewriteOptions],
) -> Explanation:
    """As `Engine.explain`, with an engine made for this call."""
    return Engine(rules).explain(model, rule, target, all=all, **options)
