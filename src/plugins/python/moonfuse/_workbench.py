"""The workbench: run, verify, bench, suggest, show, draft and test. docs/command.md describes each tool."""

import html
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack

from . import _native
from ._calls import (
    Array,
    Names,
    PathLike,
    Progress,
    decode,
    encode,
    encode_all,
    from_array,
    interruptibly,
    open_runtime,
    spell_sizes,
    to_array,
)
from ._engine import Engine, Rules, check_keywords, engine_options
from ._model import Model, Source, Value, load
from ._onnxruntime import rule_paths
from ._results import Benchmark, ExampleResults, Rule, Suggestions, Verification

Feed = Mapping[str, Any]
_Parts = tuple[bytes, bytes, bytes]


def _read_feed(model: Model, feed: Feed) -> list[tuple[bytes, tuple[object, str | None]]]:
    """Where the model takes a type that numpy lacks, an array is converted to it."""
    narrow = {
        value.name: value.type
        for value in model.inputs
        if (value.type or "").startswith(("bfloat", "float8", "float4", "int4", "uint4", "int2", "uint2"))
    }
    return [(encode(name), from_array(array, narrow.get(name))) for name, array in feed.items()]


def run(model: Source, feed: Feed, *, threads: int | None = None) -> dict[str, Array]:
    """Runs a model on moonfuse's executor, and gives its outputs by name.

    `feed` holds numpy arrays or CPU torch tensors. A Model keeps its plan and packed weights between runs.
    """
    loaded = load(model)
    inputs = _read_feed(loaded, feed)

    def work(cancel: object) -> Any:
        if not loaded._session or loaded._session[0] != (threads or 0):
            loaded._session = threads or 0, _native.new_session(loaded._handle, threads or 0)
        return _native.run(loaded._session[1], inputs, cancel, [])

    return {decode(name): to_array(tensor) for name, tensor in interruptibly(work, [loaded._lock])}


# ---- Trying models ----


class TrialOptions(TypedDict, total=False):
    """Which inputs models are tried on, and where they run."""

    feed: Feed  # the inputs; without it they are made up
    sizes: Mapping[str, int]  # of made-up inputs
    seed: int
    threads: int
    runtime: PathLike | None  # "ort" or a libonnxruntime.so; by default, moonfuse's own executor
    progress: Progress


def _try(
    tool: Callable[[dict[str, Any]], _Parts], models: list[Model], options: TrialOptions, **more: object
) -> _Parts:
    check_keywords(options, TrialOptions)
    feed = options.get("feed")
    settings = {
        "feed": None if feed is None else _read_feed(models[0], feed),
        "sizes": spell_sizes(options.get("sizes")),
        "seed": options.get("seed"),
        "threads": options.get("threads"),
        "runtime": open_runtime(options.get("runtime")),
        **more,
    }
    return interruptibly(
        lambda cancel: tool({**settings, "monitor": (cancel, options.get("progress"))}),
        [model._lock for model in models],
    )


def _provider_settings(provider: bool | Iterable[PathLike]) -> dict[str, object]:
    if isinstance(provider, bool):
        return {"provider": provider}
    return {"provider": True, "provider_rules": [os.fsencode(path) for path in rule_paths(provider)]}


def verify(
    a: Source,
    b: Source,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    provider: bool | Iterable[PathLike] = False,
    **options: Unpack[TrialOptions],
) -> Verification:
    """Runs both models on the same inputs. The result is true where they agree, and prints where they part.

    With `provider`, the second runs with moonfuse's execution provider; a list gives that its rule files.
    """
    first, second = load(a), load(b)

    def tool(settings: dict[str, Any]) -> _Parts:
        return _native.verify(first._handle, second._handle, settings, [])

    return Verification(
        _try(tool, [first, second], options, relative=rtol, absolute=atol, **_provider_settings(provider))
    )


def bench(
    a: Source,
    b: Source | None = None,
    *,
    seconds: float = 1.0,
    segments: bool = False,
    provider: bool | Iterable[PathLike] = False,
    **options: Unpack[TrialOptions],
) -> Benchmark:
    """Times one model, or two in turns, for about `seconds`. `segments` lists each part in running order."""
    models = [load(a)] if b is None else [load(a), load(b)]

    def tool(settings: dict[str, Any]) -> _Parts:
        return _native.bench(models[0]._handle, None if b is None else models[1]._handle, settings, [])

    return Benchmark(
        _try(tool, models, options, seconds=seconds, every_segment=segments, **_provider_settings(provider))
    )


def suggest(
    model: Source,
    target: str = "ort",
    rules: Rules = (),
    *,
    builtin: bool = True,
    seconds: float = 1.0,
    **options: Unpack[TrialOptions],
) -> Suggestions:
    """Rewrites and times the model, and ranks the regions that a further fusion could speed up."""
    loaded, engine = load(model), engine_options(rules, builtin)

    def tool(settings: dict[str, Any]) -> _Parts:
        return _native.suggest(loaded._handle, engine, encode(target), settings, [])

    return Suggestions(_try(tool, [loaded], options, seconds=seconds))


# ---- Pictures and rules ----


def _staged(model: Source, stage: str | None, target: str, rules: Rules) -> Model:
    return load(model) if stage is None else Engine(rules)._apply(model, target, {"stage": stage})[0]


def _names(values: Names | Value | Iterable[str | Value]) -> list[bytes]:
    listed = [values] if isinstance(values, str | Value) else values
    return encode_all(value.name if isinstance(value, Value) else value for value in listed)


class Picture:
    """A model, or two as before and after. It prints as text, and a notebook draws it."""

    def __init__(self, models: list[Model], settings: dict[str, Any]) -> None:
        self._models, self._settings = models, settings
        self._text = self.render("txt")

    def render(self, format: str) -> str:
        """As "txt", "dot", "svg" or "html"."""
        after = self._models[1]._handle if self._models[1:] else None
        settings = {**self._settings, "format": encode(format)}
        parts = interruptibly(
            lambda _: _native.show(self._models[0]._handle, after, settings, []),
            [model._lock for model in self._models],
        )
        return parts[1].decode(errors="replace")

    def save(self, path: PathLike) -> None:
        """In the format that the name ends in."""
        Path(path).write_text(self.render(Path(path).suffix[1:]), encoding="utf-8")

    def __repr__(self) -> str:
        return self._text.rstrip("\n")

    def _repr_html_(self) -> str:
        page = html.escape(self.render("html"))
        style = "width: 100%; height: 600px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def show(
    a: Source,
    b: Source | None = None,
    *,
    around: str | Value | None = None,
    radius: int | None = None,
    fold: bool = True,
    stage: str | None = None,
    target: str = "ort",
    rules: Rules = (),
) -> Picture:
    """Draws a model as it is now. If `b` is what rewriting made of `a`, each fusion is marked in both.

    With `stage`, `a` is first rewritten with `target` and `rules` up to the end of that stage.
    """
    models = [_staged(a, stage, target, rules), *([] if b is None else [load(b)])]
    settings = {
        "around": None if around is None else _names(around)[0],
        "radius": radius,
        "no_fold": not fold,
    }
    return Picture([model if stage and model is models[0] else model.copy() for model in models], settings)


def draft(
    model: Source,
    inputs: Names | Value | Iterable[str | Value],
    output: Names | Value | Iterable[str | Value],
    *,
    stage: str | None = None,
    target: str = "ort",
    rules: Rules = (),
) -> Rule:
    """Writes a rule file that matches the subgraph between these values, and says on stderr how often it does."""
    loaded, ends = _staged(model, stage, target, rules), (_names(inputs), _names(output))
    _, text, remarks = interruptibly(lambda _: _native.draft(loaded._handle, *ends, []), [loaded._lock])
    sys.stderr.write(remarks.decode(errors="replace"))
    return Rule(text.decode(errors="replace"))


def test(rules: Rules) -> ExampleResults:
    """Runs the examples that rule files carry. The result is true where none fails."""
    options = engine_options(rules)
    return ExampleResults(interruptibly(lambda cancel: _native.test(options, (cancel, None), [])))


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it wherever it is imported
