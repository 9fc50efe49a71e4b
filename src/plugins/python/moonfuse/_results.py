"""Results: each holds the command's JSON, prints as the command does, and draws itself in a notebook."""

import html
import json
from typing import Any

from ._report import Finding, Suggestion


def preformatted(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


class Printed:
    """Shows the text that the library wrote."""

    _text: str

    def __str__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return preformatted(self._text)


def _read(result: Printed, parts: tuple[bytes, bytes, bytes]) -> Any:
    result._text = parts[1].decode(errors="replace").rstrip("\n")
    return json.loads(parts[0])


class Result(Printed, dict[str, Any]):
    def __init__(self, parts: tuple[bytes, bytes, bytes]) -> None:
        super().__init__(_read(self, parts))


class Rewritten(tuple[Any, Result]):
    """A model and its report. A notebook shows the report."""

    def _repr_html_(self) -> str:
        return self[1]._repr_html_()


class _Verdict(Result):
    """A result that is read more often than it is looked into, so a prompt shows its text too."""

    def __repr__(self) -> str:
        return self._text


class Explanation(_Verdict):
    """A report, which prints as one rule's matches and nearest misses."""

    def __init__(self, parts: tuple[bytes, bytes, bytes], rule: str) -> None:
        super().__init__(parts)
        self.matches: list[Finding] = self["rules"][rule].get("matches", [])
        self.misses: list[Finding] = self["rules"][rule].get("misses", [])


class Verification(_Verdict):
    """True where the two models agree."""

    def __bool__(self) -> bool:
        return bool(self["agree"])


class Benchmark(_Verdict):
    @property
    def seconds(self) -> list[float]:
        """Of a whole run, for each model."""
        return [model["seconds"] for model in self["models"]]

    @property
    def speedup(self) -> float | None:
        """How many times as fast the second model is; None if there is only one."""
        return self.get("speedup")


class ExampleResults(_Verdict):
    """True where no example failed."""

    def __bool__(self) -> bool:
        return not self["failed"]


class Rule(str):
    """The text of a rule file, which `rules` takes as it is."""

    def _repr_html_(self) -> str:
        return preformatted(self)


class Suggestions(Printed, list[Suggestion]):
    """Best first."""

    def __init__(self, parts: tuple[bytes, bytes, bytes]) -> None:
        super().__init__(_read(self, parts)["suggestions"])
        for suggestion in self:
            suggestion["rule"] = Rule(suggestion["rule"])

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        rules = (
            f"<details><summary>{html.escape(it['name'])}</summary>{preformatted(it['rule'])}</details>"
            for it in self
        )
        return preformatted(self._text) + "".join(rules)
