"""Infers a Code node's traits from its source, which is searched and never executed."""

import re

from advisor.models.workflow import Cardinality, Trait
from advisor.sources.workflows.parameters import (
    NodeParameters,
    NodeSummary,
    SavedNode,
    make_summary,
    to_text,
)

_COMMENT = re.compile(r"^[ \t]*(?://|#).*", re.MULTILINE)
_STATIC_CALL = re.compile(r"[$_]?getWorkflowStaticData\([^()]*\)")
_STATIC_NAME = re.compile(r"(?<![\w$])([\w$]+)\s*=\s*(?:this\.)?\$static\b(?![.\[])")
_MEMBERS = r"(?:\.\w+|\[[^\]\n]{0,80}\])++"
_LOCK_NAME = re.compile(r"lock|running|busy|processing|in_?progress|mutex|count|seq", re.IGNORECASE)
_PLUS_ONE = re.compile(r"[+-]\s*1[\s)]*$")
_RETURN = re.compile(r"\s*(?:(?P<one>\{|\[\s*\{)|(?:items\b(?!\[)|\$input\.all\(\)|_input\.all))")
_MAKES_LIST = (".map(", "push(", "append(", "Array.from(", " for ")
_RESIZERS = (".filter(", "items.slice(", "all().slice(", ".flatMap(", "items.push(", "items = [")


def summarize_code(parameters: NodeParameters, saved: SavedNode) -> NodeSummary:
    script = to_text(parameters.js_code or parameters.function_code or parameters.python_code)
    per_item = "functionItem" in saved.type or parameters.mode == "runOnceForEachItem"
    yields = "same" if per_item else _infer_yield(script)
    traits = _detect_static_writes(script) if "getWorkflowStaticData" in script else ()
    return make_summary(yields, *traits)


def _infer_yield(script: str) -> Cardinality:
    # The last return that is not indented, or else the first.
    _, separator, returned = script.rpartition("\nreturn")
    if not separator:
        _, _, returned = script.partition("return")
    shape = _RETURN.match(returned)
    if shape and shape["one"]:
        return "one" if _is_single_object(returned) else "many"
    if any(marker in script for marker in _RESIZERS):
        return "many"
    if shape or not script:
        return "same"
    return "list" if any(marker in script for marker in _MAKES_LIST) else "likely"


def _is_single_object(literal: str) -> bool:
    depth = objects = 0
    for brace in re.findall(r"[{}]", literal):
        objects += depth == 0 and brace == "{"
        depth += 1 if brace == "{" else -1
        if depth < 0:
            break
    return objects == 1


def _detect_static_writes(script: str) -> tuple[Trait, ...]:
    script = _STATIC_CALL.sub("$static", _COMMENT.sub("", script))
    names = "|".join(map(re.escape, ["$static", *_STATIC_NAME.findall(script)[:8]]))
    write = rf"(\+\+)?(?<![\w$])(?:{names})({_MEMBERS})(?:\s*(\+\+|--|[-+|]*=(?!=))([^\n;]*))?"
    traits: tuple[Trait, ...] = ()
    for before, members, operator, value in re.findall(write, script):
        counts = before or operator in ("++", "--", "+=", "-=")
        counts = counts or (members in value and _PLUS_ONE.search(value))
        if counts or (operator and _LOCK_NAME.search(members.rpartition(".")[2])):
            return "static-write", "static-lock"
        if operator or members.endswith((".push", ".add")):
            traits = ("static-write",)
    return traits
