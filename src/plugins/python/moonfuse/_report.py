"""The layouts of results, which are those that the command prints with --json."""

from typing import NotRequired, TypedDict


class Finding(TypedDict):
    """A counterexample or a reason, with the place in the rule and the nodes that it is about."""

    text: str
    nodes: list[str]
    file: NotRequired[str]
    line: NotRequired[int]


class RuleReport(TypedDict):
    applied: int
    rejected: int
    unchecked: int
    trusted: int
    file: NotRequired[str]
    line: NotRequired[int]
    rejections: NotRequired[list[Finding]]
    doubts: NotRequired[list[Finding]]
    unbuilt: NotRequired[list[Finding]]
    unreached: NotRequired[list[Finding]]
    matches: NotRequired[list[Finding]]
    misses: NotRequired[list[Finding]]


class Change(TypedDict):
    before: int
    after: int


class Tally(TypedDict):
    count: int
    of: int


class Report(TypedDict):
    """What a rewrite did. It prints as the command's summary."""

    nodes: Change
    weight_bytes: Change
    tallies: dict[str, Tally]
    ops: dict[str, Change]
    rules: dict[str, RuleReport]
    notes: list[Finding]
    data_file: NotRequired[str]


class Suggestion(TypedDict):
    """A region that repeats or wastes work. `share` and `gain` are shares of the whole run's time."""

    ops: list[str]
    count: int
    share: float
    bytes: int
    gain: float
    kind: str
    advice: str
    name: str
    matches: int
    rule: str
