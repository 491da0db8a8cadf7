"""Reduces a saved node to its traits."""

import re
from collections.abc import Callable
from functools import cache

import msgspec

from advisor.common.redaction import redact
from advisor.models.workflow import OWN_ID, Node, Trait
from advisor.sources.workflows import http
from advisor.sources.workflows.apps import summarize_app
from advisor.sources.workflows.code import summarize_code
from advisor.sources.workflows.parameters import (
    NodeParameters,
    NodeSummary,
    SavedNode,
    get_member,
    make_summary,
    to_number,
    to_text,
)

_PACKAGES = ("n8n-nodes-base", "@n8n/n8n-nodes-langchain")
_WAIVER = re.compile(r"n8n-advisor:[ \t]*ignore[ \t]+([\w-]+)[ \t:,–-]+(\w.*)", re.IGNORECASE)
_UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
# A longer Wait is persisted to the database and releases its slot.
_MAX_IN_PROCESS_WAIT_S = 65
_decode_parameters = msgspec.json.Decoder(NodeParameters | None).decode

type _Summarizer = Callable[[NodeParameters, SavedNode], NodeSummary]


def read_nodes(saved_nodes: list[SavedNode]) -> tuple[Node, ...]:
    nodes = []
    for saved in saved_nodes:
        kind, summary = _classify_type(saved.type)
        if summary is None:
            continue
        if saved.disabled is True:
            # It stays in the graph, since n8n passes items straight through it.
            nodes.append(Node(saved.name, kind, disabled=True))
            continue
        if not isinstance(summary, tuple):
            summary = summary(_decode_parameters(saved.parameters) or NodeParameters(), saved)
        notes = saved.notes
        if (
            saved.retry_on_fail
            or saved.on_error
            or saved.continue_on_fail
            or saved.execute_once
            or (type(notes) is str and "-" in notes and _WAIVER.search(notes))
        ):
            nodes.append(_apply_settings(kind, summary, saved))
        else:
            nodes.append(Node(saved.name, kind, *summary))
    return tuple(nodes)


def _apply_settings(kind: str, summary: NodeSummary, saved: SavedNode) -> Node:
    yields, traits, amount, target = summary
    tries = 1
    if saved.retry_on_fail is True:
        tries = int(min(5, max(2, to_number(saved.max_tries, 3) or 3)))
        traits += ("retries",)
    if saved.on_error == "continueErrorOutput":
        traits += ("error-output",)
    elif saved.on_error == "continueRegularOutput" or saved.continue_on_fail is True:
        traits += ("continues",)
    if saved.execute_once is True:
        traits += ("once",)
    matches = _WAIVER.findall(to_text(saved.notes))
    waivers = tuple((rule.lower(), redact(reason.strip())) for rule, reason in matches)
    return Node(saved.name, kind, yields, traits, amount, target, tries, waivers)


@cache
def _classify_type(node_type: str) -> tuple[str, NodeSummary | _Summarizer | None]:
    package, _, name = node_type.rpartition(".")
    kind = name if package in _PACKAGES else node_type
    if kind == "stickyNote":
        return kind, None
    # A node that an agent may use as a tool has the traits of the plain node.
    plain = kind.removesuffix("Tool")
    if summary := _FIXED.get(plain) or _BY_PARAMETERS.get(plain):
        return kind, summary
    if kind.endswith("Trigger"):
        if kind.removesuffix("Trigger") in _RETRYING_SENDERS:
            return kind, make_summary("one", "trigger", "inbound", "redelivered")
        return kind, make_summary("likely", "trigger")
    if kind.startswith(("lm", "chain")):
        return kind, make_summary("same", "model")
    if package == _PACKAGES[1]:
        return kind, make_summary("same")
    return kind, lambda parameters, _: summarize_app(plain, parameters)


def _summarize_merge(parameters: NodeParameters, saved: SavedNode) -> NodeSummary:
    if saved.type_version < 2:
        by_position = parameters.mode == "mergeByIndex"
        keeps_unpaired = parameters.join == "outer"
    else:
        selected = parameters.combination_mode if saved.type_version < 3 else parameters.combine_by
        expected = "mergeByPosition" if saved.type_version < 3 else "combineByPosition"
        by_position = parameters.mode == "combine" and selected == expected
        keeps_unpaired = bool(parameters.get_option("includeUnpaired"))
    if not by_position:
        return make_summary("many")
    if keeps_unpaired:
        return make_summary("same")
    traits: tuple[Trait, ...] = ("drops-unpaired",)
    if 2 <= saved.type_version < 3:
        traits += ("passes-lone-input",)
    if saved.always_output_data is True:
        traits += ("pads",)
    return make_summary("same", *traits)


def _summarize_call(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    traits: list[Trait] = ["call"]
    if parameters.mode == "each":
        traits.append("per-item")
    if parameters.get_option("waitForSubWorkflow") is False:
        traits.append("detached")
    selected = get_member(parameters.workflow_id, "value") or parameters.workflow_id
    target = str(selected).strip() if isinstance(selected, str | int) else ""
    if target.startswith("="):
        is_self = target.strip("={} ") == OWN_ID
        target = OWN_ID if is_self else "" if "{{" in target else target[1:]
    from_database = parameters.source in (None, "database")
    return make_summary("likely", *traits, target=target if target and from_database else None)


def _summarize_wait(parameters: NodeParameters, saved: SavedNode) -> NodeSummary:
    if parameters.resume in ("webhook", "form"):
        return make_summary("same", "waits-for-person")
    first_version = saved.type_version < 1.1
    amount = to_number(parameters.amount, 1 if first_version else 5)
    unit = _UNIT_SECONDS.get(to_text(parameters.unit, "hours" if first_version else "seconds"))
    seconds = (amount or 0) * (unit or 0)
    if parameters.resume != "specificTime" and 0 < seconds < _MAX_IN_PROCESS_WAIT_S:
        return make_summary("same", "short-wait", amount=seconds)
    return make_summary("same")


def _summarize_agent(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    limit = to_number(parameters.get_option("maxIterations"), 10) or 0
    return make_summary("same", "agent", "model", amount=limit if 0 < limit < 1e9 else 0)


def _summarize_vectors(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    is_insert = parameters.mode == "insert"
    return make_summary("likely", "fills-vectors" if is_insert else "reads-vectors")


def _summarize_file(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    is_write = parameters.operation == "write"
    return make_summary("likely", "writes-disk" if is_write else "reads-disk")


def _summarize_batches(parameters: NodeParameters, saved: SavedNode) -> NodeSummary:
    size = to_number(parameters.batch_size, 1 if saved.type_version >= 3 else 10)
    return make_summary("fewer", "batches", amount=1 if size == 1 else 0)


def _summarize_memory(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    key = to_text(parameters.session_key, "={{ $json.sessionId }}")
    if "$execution" in key or "$now" in key:
        return make_summary("same")  # No later run can use this key.
    if "{{" in key:
        return make_summary("same", "chat-memory", "by-key")
    return make_summary("same", "chat-memory")


def _summarize_limit(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    return make_summary("one" if parameters.max_items in (None, 1) else "many")


def _summarize_item_lists(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    if parameters.operation in ("aggregateItems", "concatenateItems", "summarize"):
        return make_summary("one")
    return make_summary("same" if parameters.operation == "sort" else "many")


def _summarize_duplicates(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    across_runs = parameters.operation == "removeItemsSeenInPreviousExecutions"
    return make_summary("fewer", "deduplicates") if across_runs else make_summary("fewer")


def _summarize_extract(parameters: NodeParameters, _: SavedNode) -> NodeSummary:
    rows = parameters.operation in (None, "csv", "xls", "xlsx", "ods", "fromFile")
    return make_summary("many" if rows else "same")


_RETRYING_SENDERS = frozenset(
    {"stripe", "shopify", "payPal", "chargebee", "typeform", "calendly", "hubspot", "slack", "wise"}
    | {"telegram", "whatsApp", "zendesk", "gumroad", "jira", "linear", "facebookLeadAds"}
)
_ONE_TO_ONE = ("set", "noOp", "stopAndError", "sort", "markdown", "dateTime", "crypto", "xml")
_FIXED_GROUPS = {
    (*_ONE_TO_ONE, "html", "editImage", "renameKeys", "form"): make_summary("same"),
    ("manualTrigger", "start", "manualChatTrigger"): make_summary("one", "by-hand"),
    ("scheduleTrigger", "cron", "interval"): make_summary("one", "trigger"),
    ("aggregate", "summarize", "convertToFile"): make_summary("one"),
    ("if", "switch", "filter", "textClassifier"): make_summary("fewer", "branches"),
    ("splitOut", "rssFeedRead"): make_summary("many"),
    ("readBinaryFile", "readBinaryFiles"): make_summary("likely", "reads-disk"),
    ("executeCommand", "git"): make_summary("likely", "uses-host"),
    ("openAi", "informationExtractor"): make_summary("same", "model"),
    ("chatTrigger", "mcpTrigger"): make_summary("one", "trigger", "inbound", "caller-waits"),
    ("formTrigger", "twilioTrigger"): make_summary("one", "trigger", "inbound"),
}
_FIXED: dict[str, NodeSummary] = {
    **{kind: summary for kinds, summary in _FIXED_GROUPS.items() for kind in kinds},
    "emailReadImap": make_summary("likely", "trigger"),
    "executeWorkflowTrigger": make_summary("likely", "called"),
    "errorTrigger": make_summary("one", "error-trigger"),
    "localFileTrigger": make_summary("one", "trigger", "uses-host"),
    "writeBinaryFile": make_summary("same", "writes-disk"),
    "compareDatasets": make_summary("many", "branches", "looks-up"),
    "vectorStoreInMemoryInsert": make_summary("same", "fills-vectors"),
    "vectorStoreInMemoryLoad": make_summary("same", "reads-vectors"),
}
_BY_PARAMETERS: dict[str, _Summarizer] = {
    "merge": _summarize_merge,
    "executeWorkflow": _summarize_call,
    "toolWorkflow": _summarize_call,
    "wait": _summarize_wait,
    "agent": _summarize_agent,
    "vectorStoreInMemory": _summarize_vectors,
    "readWriteFile": _summarize_file,
    "splitInBatches": _summarize_batches,
    "memoryBufferWindow": _summarize_memory,
    "limit": _summarize_limit,
    "itemLists": _summarize_item_lists,
    "removeDuplicates": _summarize_duplicates,
    "extractFromFile": _summarize_extract,
    "spreadsheetFile": _summarize_extract,
    "code": summarize_code,
    "function": summarize_code,
    "functionItem": summarize_code,
    "webhook": http.summarize_webhook,
    "respondToWebhook": http.summarize_response,
    "httpRequest": http.summarize_request,
}
