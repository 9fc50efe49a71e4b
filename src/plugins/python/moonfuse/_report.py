"""The layout of a report, which is that of `moonfuse rewrite --json`."""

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
    file: NotRequired[str]
    line: NotRequired[int]
    rejections: NotRequired[list[Finding]]
    doubts: NotRequired[list[Finding]]


class NodeCounts(TypedDict):
    before: int
    after: int


class Report(TypedDict):
    nodes: NodeCounts
    rules: dict[str, RuleReport]
    notes: list[Finding]
