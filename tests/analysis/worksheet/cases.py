"""Complete sets of worksheet answers, for tests to override."""

from datetime import UTC, datetime

from advisor.analysis.engine.context import Context
from advisor.analysis.worksheet.answer import SourcedAnswer
from advisor.models.snapshot import Snapshot

HEALTHY = {
    "hosting": "self-hosted",
    "mode": "regular",
    "cap": "none",
    "editor": "fine",
    "replies": "fine",
    "cpu": "none",
    "memory": "steady",
    "waits": False,
    "ingress": False,
    "one-workflow": False,
    "restarts": False,
    "cap-starves": False,
    "peak": 8,
    "volume": 200,
    "real-traffic": True,
    "deep-trees": False,
    "ops-hours": 8,
    "owner": "platform rota",
    "database": "postgres",
    "two-mains": False,
    "restored": True,
}
OVERLOADED = HEALTHY | {"cap": 10, "peak": 10, "waits": True, "editor": "under-load", "cpu": "n8n"}
QUEUED = HEALTHY | {"mode": "queue"}


def make_answers(answers):
    return {name: SourcedAnswer(value, "typed") for name, value in answers.items()}


def format_value(value):
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)


def build_flags(answers):
    return [arg for name, value in answers.items() for arg in (f"--{name}", format_value(value))]


def omit_answers(answers, *names):
    return {name: value for name, value in answers.items() if name not in names}


def make_context(**facts):
    return Context((Snapshot(taken_at=datetime.now(UTC)),), **facts)
