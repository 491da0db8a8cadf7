"""Prepares a load drill, on a stack that is verified to be staging, isolated and ready."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from advisor.actions.context import build_context
from advisor.actions.load_options import LoadOptions
from advisor.actions.stack import Stack, open_stack, read_staging_flags
from advisor.actions.target_options import TargetOptions
from advisor.analysis.drills import load_profiles
from advisor.analysis.drills.metrics import LoadExpectations
from advisor.analysis.drills.staging_isolation import check_staging_isolation
from advisor.analysis.engine.context import Context
from advisor.analysis.fleet import count_workers, list_n8n_sessions
from advisor.analysis.isolation.plan import get_isolation_plan
from advisor.common.errors import InputError
from advisor.common.formatting import MIB
from advisor.execution.load import LoadDrill, LoadProgress
from advisor.execution.peak_usage import UsageTracker
from advisor.execution.sender import WebhookSender
from advisor.execution.webhooks import WebhookIndex
from advisor.models.load import LARGE, SLEEP, SUB, Call, Load, LoadResult, Webhook
from advisor.models.settings import DEFAULT_CONCURRENCY
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.procedures.record import Record
from advisor.sources.connections import Endpoint
from advisor.sources.database.client import ReadOnlyDatabase, open_database
from advisor.sources.errors import ProbeError, submit_daemon_task

_READ_TIMEOUT_S = 10


@dataclass
class PreparedLoadDrill:
    """No request is sent until `run`."""

    stack: Stack
    url: str
    load: Load
    expected: LoadExpectations
    warnings: list[str]
    _auth: tuple[str, str] | None
    _database: ReadOnlyDatabase

    def run(self, timeout_s: float, progress: LoadProgress) -> LoadResult:
        take_snapshot = self.stack.take_snapshot
        _require_ready(snapshot := take_snapshot())
        sender = WebhookSender(self.url, self._auth)
        tracker = UsageTracker(snapshot, _get_worker_count, _count_sessions)
        drill = LoadDrill(sender, self._database, take_snapshot, tracker, timeout_s, progress)
        return drill.run(self.load)


@contextmanager
def prepare_load_drill(
    target: TargetOptions, options: LoadOptions, record: Record | None
) -> Iterator[PreparedLoadDrill]:
    with _open_staging(target) as stack:
        productions = _open_productions(target, options.production)
        server, snapshot = _find_webhook_server(stack), stack.take_snapshot()
        warnings = _require_isolated(stack, snapshot, productions)
        _require_ready(snapshot)
        expected, prefix = _build_expected(stack, options, record), _get_webhook_prefix(stack)
        concurrency = expected.concurrency or (expected.plan and expected.plan.concurrency)
        slots = (_get_worker_count(snapshot) or 1) * (concurrency or DEFAULT_CONCURRENCY)
        try:
            with open_database(stack.connections.database, _READ_TIMEOUT_S) as database:
                index = WebhookIndex(database, stack.name)
                load = _build_load(options, index, prefix, productions, slots, expected.bulk_slots)
                url = f"{server.url}/{prefix}"
                yield PreparedLoadDrill(stack, url, load, expected, warnings, server.auth, database)
        except ProbeError as error:
            raise InputError(f"no load for {stack.name}: {error.unavailable.detail}") from None


def _build_load(
    options: LoadOptions,
    index: WebhookIndex,
    prefix: str,
    productions: list[Stack],
    slots: int,
    bulk_slots: int | None,
) -> Load:
    def build_call(probe: str, custom_path: str | None = None, **fields: Any) -> Call:
        if custom_path is None:
            return Call(index.find_webhook(Webhook(probe)), **fields)
        return Call(index.find_webhook(options.build_webhook(custom_path, prefix)))

    trial = build_call(SLEEP, group="trial")
    if options.busiest:
        if len(productions) > 1:
            raise InputError("--busiest: say whose history to copy, with --production NAME")
        if isinstance(history := productions[0].load_fact("history"), Unavailable):
            raise InputError(f"--busiest: {productions[0].name}'s history was not read ({history})")
        call, duration_s = build_call(SLEEP, options.path), (options.minutes or 2) * 60
        return load_profiles.build_peak_load(history, duration_s, options.factor or 1, call, trial)
    default_hold_s = 5 if options.probe == "isolation" else 2
    hold_s = default_hold_s if options.seconds is None else options.seconds
    if options.probe == "isolation":
        # The caller waits for the response, so n8n gives it the priority of interactive work.
        interactive = build_call(LARGE, options.path, response_bytes=1)
        bulk = build_call(SLEEP, options.bulk_path, hold_s=hold_s)
        if interactive.webhook.workflow_id == bulk.webhook.workflow_id:
            raise InputError("--path and --bulk-path must lead to two workflows")
        count, bulk_count = options.calls or 10, options.bulk or bulk_slots or 2 * slots
        return load_profiles.build_isolation_load(interactive, count, bulk, bulk_count, trial)
    count = min(max(4 * slots, 20), 400)
    if options.probe == "large":
        call, count = build_call(LARGE, response_bytes=max(round((options.mib or 8) * MIB), 2)), 3
    elif options.probe == "sub":
        call = build_call(SUB, hold_s=hold_s, children=options.children or 3)
    else:
        call = build_call(SLEEP, options.path, hold_s=hold_s)
    return load_profiles.build_burst_load(call, options.calls or count, trial)


def _find_webhook_server(stack: Stack) -> Endpoint:
    """Prefers a webhook processor, since main may then serve no webhooks."""
    for role in ("webhook", "main"):
        for endpoint in stack.connections.endpoints:
            if endpoint.role == role:
                return endpoint
    raise InputError(f'{stack.name} has no URL to call: add n8n = "http://…" to its table')


def _get_webhook_prefix(stack: Stack) -> str:
    deployment = get_or_none(stack.deployment)
    if not (deployment and deployment.mains):
        return "webhook"
    return deployment.mains[0].require_path("N8N_ENDPOINT_WEBHOOK").strip("/") or "webhook"


def _build_expected(stack: Stack, options: LoadOptions, record: Record | None) -> LoadExpectations:
    workers = () if isinstance(stack.deployment, Unavailable) else stack.deployment.workers
    configured = {get_or_none(worker.concurrency) for worker in workers}
    isolation = get_or_none(get_isolation_plan(record.sections)) if record else None
    return LoadExpectations(
        concurrency=options.concurrency or (configured.pop() if len(configured) == 1 else None),
        plan=record.plan if record else None,
        target_wait_s=options.target_wait,
        bulk_slots=(isolation.get_slots("bulk") or None) if isolation else None,
    )


def _get_worker_count(snapshot: Snapshot) -> int | None:
    return get_or_none(count_workers(snapshot))


def _count_sessions(snapshot: Snapshot) -> int:
    return sum(group.count for group in list_n8n_sessions(snapshot))


def _open_staging(target: TargetOptions) -> Stack:
    if not target.stack:
        reason = "load goes only to a staging stack from advisor.toml"
        raise InputError(f"{reason}: give --stack staging")
    stack = open_stack(target)
    if not stack.is_staging:
        raise InputError(
            "load goes only to a stack that is marked `staging = true`, with no flag that names "
            f"other servers; {target.stack!r} is not one"
        )
    return stack


def _open_productions(target: TargetOptions, selected: str | None) -> list[Stack]:
    """The stacks that staging must be isolated from."""
    names = [name for name, is_staging in read_staging_flags(target).items() if not is_staging]
    if selected and selected not in names:
        raise InputError(f"--production: {selected!r} is marked as staging, or is no stack at all")
    if not names:
        raise InputError("add [stacks.production] to advisor.toml: staging is compared with it")
    names = [selected] if selected else names
    return [open_stack(TargetOptions(stack=name, profile=target.profile)) for name in names]


def _require_isolated(staging: Stack, snapshot: Snapshot, productions: list[Stack]) -> list[str]:
    """Returns the warnings. An inconclusive check raises, as a failed one does."""
    context = build_context(staging, samples=(snapshot,))
    warnings = []
    for future in [submit_daemon_task(partial(_probe_stack, stack)) for stack in productions]:
        result = check_staging_isolation(context, future.result())
        if result.status in ("fail", "unknown"):
            raise InputError(f"no load for {staging.name}: {result.summary}. {result.fix}")
        if result.status == "warn":
            warnings.append(result.summary)
    return warnings


def _probe_stack(stack: Stack) -> Context:
    with stack:
        return build_context(stack)


def _require_ready(snapshot: Snapshot) -> None:
    def reject(problem: str) -> NoReturn:
        raise InputError(f"no load for {snapshot.stack}: {problem}")

    for fact in (snapshot.postgres, snapshot.executions, snapshot.queue):
        if isinstance(fact, Unavailable):
            reject(f"the drill reads its Postgres and its Redis ({fact})")
    redis, queue = get_or_none(snapshot.redis), get_or_none(snapshot.queue)
    if redis and redis.subscriber_counts and not redis.subscriber_counts[0].producers:
        reject("no main uses its Redis; start main in queue mode")
    if count_workers(snapshot) == 0:
        reject("no worker is connected to its queue")
    if queue and queue.paused:
        reject("its queue is paused")
    if queue and queue.waiting:
        reject(f"its queue still holds {queue.waiting:,} waiting; let it drain")
