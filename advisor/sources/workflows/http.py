"""Infers the traits of Webhook, Respond to Webhook and HTTP Request nodes."""

import re
from collections.abc import Iterator
from typing import Any
from zlib import crc32

import msgspec

from advisor.models.workflow import Trait
from advisor.sources.workflows.parameters import (
    NodeParameters,
    NodeSummary,
    SavedNode,
    get_member,
    make_summary,
    to_text,
)

_EXPRESSION = re.compile(r"\{\{[^{}]*\}\}")
_WEBHOOK_CALL = re.compile(r"(?:/|\}\})webhook/([^?#\s]+)")
_LOCAL_HOST = re.compile(r"WEBHOOK_URL|//(?:localhost|127\.0\.0\.1|n8n(?:-[\w-]+)?):5678/")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")

# Keywords in the last path segment that classify a POST. Many APIs also read by POST.
_PAYMENTS = frozenset(
    {"charge", "charges", "pay", "payment", "payments", "payout", "payouts", "refund", "refunds"}
    | {"transfer", "transfers", "capture", "intents", "invoices"}
)
_MESSAGES = frozenset({"send", "message", "messages", "sms", "mail", "emails", "notify"})
_WRITES = frozenset({"create", "add", "insert", "append", "submit", "publish", "order"})
_READS = frozenset(
    {"search", "query", "graphql", "get", "list", "count", "scroll", "lookup", "find", "scrape"}
    | {"token", "tokens", "login", "auth", "completions", "embeddings", "generations", "generate"}
    | {"responses", "transcriptions", "predictions", "details", "status", "items", "metrics"}
    | {"verifications", "results", "points", "edits", "offsets", "update", "delete"}
)
_FILES = (".png", ".jpg", ".jpeg", ".pdf", ".csv", ".xml", ".html", ".txt", ".mp3", ".mp4", ".zip")
_MODEL_HOSTS = ("api.openai.com", "api.anthropic.com", "generativelanguage.", "api.mistral.ai")
_KEY_NAMES = ("idempoten", "paypal-request-id", "repeatability-request-id")
# Expressions are evaluated for each attempt, so these make a key that never repeats.
_VOLATILE = ("$now", "date.now", "new date", "datetime.now", "random", "uuid(", "uuidv4(")


def summarize_webhook(parameters: NodeParameters, saved: SavedNode) -> NodeSummary:
    traits: list[Trait] = ["trigger", "inbound"]
    if parameters.http_method not in (None, "GET", "HEAD"):
        traits.append("redelivered")
    if parameters.response_mode in ("lastNode", "responseNode", "streaming"):
        traits.append("caller-waits")
    if parameters.response_mode == "lastNode":
        traits.append("answers-last")
        if parameters.response_data == "firstEntryBinary":
            traits.append("answers-binary")
        elif parameters.response_data == "allEntries":
            traits.append("answers-all")
    path = to_text(parameters.path)
    if not path or ":" in path:
        path = to_text(saved.webhook_id)  # n8n serves a path with variables under this id.
    return make_summary("one", *traits, target=_compute_checksum(path))


def summarize_response(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    if parameters.respond_with == "binary":
        return make_summary("same", "responds", "answers-binary")
    if parameters.respond_with == "allIncomingItems":
        return make_summary("same", "responds", "answers-all")
    return make_summary("same", "responds")


def summarize_request(parameters: NodeParameters, saved: SavedNode) -> NodeSummary:
    url = to_text(parameters.url)
    traits: list[Trait] = []
    batch = get_member(parameters.options, "batching", "batch")
    paced = batch is not None and get_member(batch, "batchInterval") != 0
    if not paced and not parameters.get_option("batchInterval"):
        traits.append("unpaced")
    target = None
    if "webhook/" in url and (call := _WEBHOOK_CALL.search(url)):
        first = call[1].partition("/")[0]
        target = _compute_checksum(first if first.count("-") == 4 and len(first) == 36 else call[1])
        traits += ["calls-webhook", "own-host"] if _LOCAL_HOST.search(url) else ["calls-webhook"]
    method = parameters.method or parameters.request_method or "GET"
    if method == "POST":
        if effect := _infer_effect(url):
            traits += effect if effect == ["model"] else effect + _detect_key(saved)
    elif method == "GET" and not _is_file(url, parameters):
        traits.append("fetches")
    if pagination := get_member(parameters.options, "pagination", "pagination"):
        if get_member(pagination, "limitPagesFetched"):
            return make_summary("many", *traits)
        return make_summary("all", "loads-all", *traits)
    return make_summary("likely", *traits, target=target)


def _is_file(url: str, parameters: NodeParameters) -> bool:
    response_format = get_member(parameters.options, "response", "response", "responseFormat")
    return response_format in ("file", "text") or url.endswith(_FILES)


def _infer_effect(url: str) -> list[Trait]:
    if any(host in url for host in _MODEL_HOSTS):
        return ["model"]
    address = _EXPRESSION.sub("{}", url).partition("?")[0].split("://")[-1].strip("/ \n")
    if address.startswith(("hooks.slack.com/", "discord.com/api/webhooks/")):
        return ["message"]
    _, slash, last = address.rpartition("/")
    words = [word.lower() for word in _WORD.findall(last.removesuffix(".json"))] if slash else []
    if not words:
        return ["post"]
    if not _READS.isdisjoint(words):
        return []
    if words[-1] in _PAYMENTS:
        return ["payment"]
    if not _MESSAGES.isdisjoint(words):
        return ["message"]
    # By convention, a POST to a plural noun creates a record.
    plural = words[-1].endswith("s") and last.islower() and ":" not in last
    return ["record" if plural or not _WRITES.isdisjoint(words) else "post"]


def _compute_checksum(path: str) -> str:
    """A webhook's path is often its only credential, so only a checksum is stored."""
    return f"{crc32(path.strip('/').encode()):08x}"


def _detect_key(saved: SavedNode) -> list[Trait]:
    """Whether the request has an idempotency key that is stable across retries."""
    content = bytes(saved.parameters).lower()
    if not any(name.encode() in content for name in _KEY_NAMES):
        return []
    parameters = msgspec.json.decode(saved.parameters)
    iter_parts = _iter_sent_parts if saved.type_version >= 3 else _iter_legacy_parts
    for part in (parameters.get("url"), *iter_parts(parameters)):
        for key in _iter_keys(part):
            if key.strip("= ") and not any(marker in key for marker in _VOLATILE):
                return ["keyed-per-run" if "$execution" in key else "keyed"]
    return []


def _iter_sent_parts(parameters: dict[str, Any]) -> Iterator[Any]:
    """A field may still be in the file when its toggle is off or another format is selected."""
    for part, pairs in (("Headers", "header"), ("Query", "query"), ("Body", "body")):
        if not parameters.get(f"send{part}"):
            continue
        form = parameters.get(f"specify{part}")
        if part == "Body" and (form == "string" or parameters.get("contentType") == "raw"):
            yield parameters.get("body")
        elif form == "json":
            yield parameters.get(f"json{part}")
        else:
            yield get_member(parameters, f"{pairs}Parameters", "parameters")


def _iter_legacy_parts(parameters: dict[str, Any]) -> Iterator[Any]:
    for part in ("header", "query", "body"):
        if parameters.get("jsonParameters"):
            yield parameters.get(f"{part}ParametersJson")
        else:
            yield get_member(parameters, f"{part}ParametersUi", "parameter")


def _iter_keys(part: Any) -> Iterator[str]:
    """In lower case, from a list of names and values or from a text."""
    if isinstance(part, list):
        for pair in part:
            if any(name in to_text(get_member(pair, "name")).lower() for name in _KEY_NAMES):
                yield str(get_member(pair, "value") or "").lower()
    elif part:
        yield from re.findall(rf"(?:{'|'.join(_KEY_NAMES)})[\w-]*([^}}]*)", str(part).lower())
