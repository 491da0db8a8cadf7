"""Infers the traits of integration nodes from their resource and operation."""

import re
from functools import cache

from advisor.models.workflow import Trait
from advisor.sources.workflows.parameters import (
    NodeParameters,
    NodeSummary,
    get_member,
    make_summary,
    to_text,
)

_DATABASES = frozenset(
    {"postgres", "mySql", "microsoftSql", "oracleDatabase", "snowflake", "crateDb", "questDb"}
    | {"timescaleDb", "mongoDb", "supabase"}
)
_MESSENGERS = frozenset(
    {"awsSes", "awsSns", "awsSqs", "discord", "emailSend", "gmail", "googleChat", "gotify", "line"}
    | {"mailgun", "mailjet", "mandrill", "matrix", "mattermost", "messageBird", "microsoftOutlook"}
    | {"microsoftTeams", "plivo", "pushover", "rabbitmq", "sendInBlue", "signl4", "slack"}
    | {"telegram", "twilio", "vonage", "whatsApp"}
)
_MESSAGE_KINDS = (None, "message", "email", "mail", "sms", "call", "chatMessage", "channelMessage")
_SENDS = ("send", "post", "reply", "make")
# An export leaves the operation out when it is the node's default. For these, that adds a record.
_ADDS_BY_DEFAULT = _DATABASES - {"mongoDb"} | frozenset(
    {"asana", "clickUp", "dataTable", "freshdesk", "github", "gitlab", "googleCalendar", "jira"}
    | {"googleContacts", "googleTasks", "linear", "linkedIn", "notion", "odoo", "pagerDuty", "xero"}
    | {"pipedrive", "salesforce", "shopify", "todoist", "trello", "twitter", "wordpress", "zendesk"}
    | {"payPal", "wooCommerce", "zoom"}
)
_READ_BY_DEFAULT = ("database", "user", "repository", "organization", "calendar", "search")
_ADDS = frozenset({"create", "insert", "append", "createComment", "push", "incr"})
_PAYMENTS = frozenset(
    {("stripe", "charge"), ("payPal", None), ("payPal", "payout"), ("wise", "transfer")}
    | {("quickbooks", "payment"), ("quickbooks", "invoice"), ("xero", None), ("xero", "invoice")}
)
_LISTS = frozenset({"getAll", "getMany", "list", "search", "read", "select", "find", "lookup"})
_CHANGES = frozenset({"update", "upsert", "delete", "deleteTable", "findOneAndUpdate"})
_BY_KEY = make_summary("many", "looks-up", "by-key")
_FULL_TABLE = make_summary("all", "loads-all", "whole-table")

_SQL_NOISE = re.compile(r"--[^\n]*|'[^']*'")
_SQL_WORD = re.compile(r"\w+")
_SQL_REPEAT_SAFE = frozenset({"conflict", "duplicate", "ignore", "exists"})
_SQL_TOTALS = frozenset({"count", "sum", "max", "min", "avg"})
_SQL_BOUNDS = frozenset({"limit", "top", "fetch", "distinct", "group", "information_schema"})


def summarize_app(kind: str, parameters: NodeParameters) -> NodeSummary:
    operation = to_text(parameters.operation) or None
    if operation == "executeQuery":
        return _summarize_sql(to_text(parameters.query))
    is_sheet_read = kind == "googleSheets" and not operation and not parameters.resource
    if operation in _LISTS or is_sheet_read:
        return _summarize_list(kind, parameters)
    summary = _summarize_operation(kind, to_text(parameters.resource) or None, operation)
    if parameters.sender_batch_id or parameters.get_option("skipOnConflict"):
        return make_summary(summary[0], *summary[1], "keyed")
    return summary


@cache
def _summarize_operation(kind: str, resource: str | None, operation: str | None) -> NodeSummary:
    if operation == "sendAndWait":
        return make_summary("one", "waits-for-person")
    if operation is None:
        adds = kind in _ADDS_BY_DEFAULT and resource not in _READ_BY_DEFAULT
        sends = kind in _MESSENGERS and resource in _MESSAGE_KINDS
        sends |= (kind, resource) == ("sendGrid", "mail")
    else:
        adds = operation in _ADDS or (kind, operation) == ("wise", "execute")
        sends = operation.startswith(_SENDS) and operation != "sendChatAction"
    traits: list[Trait] = []
    if adds and (kind, resource) in _PAYMENTS:
        traits.append("payment")
    elif sends or adds:
        traits.append("message" if sends else "record")
    elif operation in ("get", "availability") or resource == "calendar":
        traits.append("looks-up")
    if kind in _DATABASES and (adds or operation in _CHANGES):
        traits.append("database-write")
    if kind == "redis" and operation in ("incr", "get"):
        return make_summary("same", "looks-up")
    return make_summary("likely", *traits)


def _summarize_list(kind: str, parameters: NodeParameters) -> NodeSummary:
    if parameters.limit == 1:
        return make_summary("fewer", "looks-up")
    filters = parameters.filters_ui or parameters.filter_by_formula or parameters.filters
    filters = filters or parameters.additional_fields or parameters.filter_string
    filters = filters or get_member(parameters.where, "values") or parameters.get_option("timeMin")
    if filters or parameters.operation == "lookup":
        return _BY_KEY if not filters or "{{" in str(filters) else make_summary("many", "looks-up")
    # Sheets have no limit, and Airtable returns all records by default.
    # Most sheets are small.
    by_default = kind in ("googleSheets", "airtable")
    if by_default and parameters.return_all is None:
        return make_summary("many", "loads-all", "looks-up")
    if parameters.return_all is True:
        return _FULL_TABLE if kind in _DATABASES else make_summary("all", "loads-all", "looks-up")
    return make_summary("many", "looks-up")


def _summarize_sql(query: str) -> NodeSummary:
    tokens = set(_SQL_WORD.findall(_SQL_NOISE.sub(" ", query.lower())))
    if "insert" in tokens:
        repeats: Trait = "record" if _SQL_REPEAT_SAFE.isdisjoint(tokens) else "looks-up"
        return make_summary("likely", "database-write", repeats)
    if not tokens.isdisjoint(("update", "delete", "merge")):
        return make_summary("likely", "database-write")
    if not tokens.issuperset(("select", "from")):
        return make_summary("likely")
    if "group" not in tokens and not _SQL_TOTALS.isdisjoint(tokens):
        return make_summary("likely", "looks-up")
    if "where" in tokens or "$1" in query or not _SQL_BOUNDS.isdisjoint(tokens):
        return _BY_KEY if "{{" in query or "$1" in query else make_summary("many", "looks-up")
    return _FULL_TABLE
