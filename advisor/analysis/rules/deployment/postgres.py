"""Rules about Postgres's connections and about PgBouncer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import sumprod

from advisor.analysis.deployment.rule_context import RuleContext, rule
from advisor.analysis.install import POSTGRES_HOST, count_replicas, find_backend, find_server
from advisor.analysis.limits.connections import (
    MAX_CONNECTIONS,
    POOLER_MAX_CLIENTS,
    POOLER_POOL_SIZE,
    RESERVED_OPTIONS,
    ConnectionBudget,
)
from advisor.analysis.limits.utilization import SEVERITIES
from advisor.models.deployment import Process, Server

type _ServerClients = tuple[Server, list[Process]]

_POOL = "DB_POSTGRESDB_POOL_SIZE"
_POOLER_SIZE = "default_pool_size"
_TIMEOUT = "DB_POSTGRESDB_STATEMENT_TIMEOUT"
# These releases send statement_timeout as a startup parameter; later ones use SET.
_STARTUP_TIMEOUT_FROM, _STARTUP_TIMEOUT_UNTIL = (2, 7, 0), (2, 28, 0)
_AS_OPTIONS_UNTIL = (2, 9, 0)


def _iter_clients(context: RuleContext, servers: Sequence[Server]) -> Iterator[_ServerClients]:
    """Yields each of `servers` that main uses, with all its clients from any install."""
    for server in servers:
        clients = [
            process
            for process in context.install.all_processes
            if process.get_value("DB_TYPE") == "postgresdb"
            and find_server(process, POSTGRES_HOST, [server])
        ]
        context.get_value(context.main, POSTGRES_HOST)  # Inconclusive if the host is unavailable.
        if any(client is context.main for client in clients):
            yield server, clients


def _build_budget(context: RuleContext, clients: Sequence[Process]) -> ConnectionBudget:
    """A lower bound: a pool of unknown size counts as 0."""
    sizes = [int(context.get_number(client, _POOL) or 0) for client in clients]
    total = sumprod([count_replicas([client]) for client in clients], sizes)
    return ConnectionBudget(n8n=int(total), spare=max(sizes, default=0))


@rule(
    "pools-exceed-connections",
    "error",
    "The processes' pools, with one more for a restart and 5 other clients, need more than "
    "`max_connections` or PgBouncer admits (a warning above 90%): under load, connections are "
    "refused and jobs are lost.",
)
def _find_oversized_pools(context: RuleContext) -> None:
    for server, clients in _iter_clients(context, context.deployment.postgres):
        _check_budget(context, server, clients, _build_budget(context, clients))
    for pooler, clients in _iter_clients(context, context.deployment.poolers):
        budget = _build_budget(context, clients)
        _check_budget(context, pooler, clients, budget)
        backend = find_backend(context.deployment, pooler)
        if backend and (size := context.get_int_option(pooler, _POOLER_SIZE, POOLER_POOL_SIZE)):
            _check_budget(context, backend, clients, replace(budget, pooler=size, is_pooled=True))


def _check_budget(
    context: RuleContext, server: Server, clients: Sequence[Process], budget: ConnectionBudget
) -> None:
    is_postgres = server in context.deployment.postgres
    option = "max_connections" if is_postgres else "max_client_conn"
    # Any usable server accepts 20 connections, even if its configuration was not read.
    if budget.n8n <= 20 and server.options.keys().isdisjoint([option, *RESERVED_OPTIONS]):
        return
    default = MAX_CONNECTIONS if is_postgres else POOLER_MAX_CLIENTS
    if (limit := context.get_int_option(server, option, default)) is None:
        return
    if is_postgres:
        reserved = [context.get_int_option(server, *item) or 0 for item in RESERVED_OPTIONS.items()]
        budget = replace(budget, max_connections=limit, reserved=sum(reserved))
    else:
        budget = budget.apply_client_limit(limit)
    if budget.status == "pass":
        return
    process_count = count_replicas(clients)
    pooled = f", of which PgBouncer passes on {budget.pooler}" * (0 < budget.pooler < budget.n8n)
    reserved_text = f", of which {budget.reserved} are reserved" * bool(budget.reserved)
    impact = "Under load some are refused, and jobs are lost"
    if budget.status == "warn":
        impact = f"That leaves only {budget.headroom} to spare"
    message = (
        f"{process_count} processes with their {_POOL} can open {budget.n8n} connections{pooled}. "
        f"With a restart{' and other clients' * is_postgres} that is {budget.needed}, and {option} "
        f"is {limit}{reserved_text}. {impact}."
    )
    fix = f"{option}={budget.required_limit}"
    if not budget.is_pooled and (pool_size := budget.compute_max_pool_size(process_count)) >= 2:
        fix = f"{_POOL}={pool_size}  # on every process; or, on {server.name}, {fix}"
    context.add_finding(server, option, message, fix, SEVERITIES[budget.status])


@rule(
    "pgbouncer-startup-parameter",
    "error",
    "n8n 2.7 to 2.27 sends `statement_timeout` when it connects, which PgBouncer refuses.",
)
def _find_refused_parameters(context: RuleContext) -> None:
    for pooler, clients in _iter_clients(context, context.deployment.poolers):
        senders = [
            client
            for client in clients
            if client.release
            and _STARTUP_TIMEOUT_FROM <= client.release < _STARTUP_TIMEOUT_UNTIL
            and context.get_value(client, _TIMEOUT)
        ]
        for client in clients:
            if client.image_unresolved:
                context.add_inconclusive(client, client.image_unresolved)
        name = "ignore_startup_parameters"
        if not senders or (ignored := context.get_option(pooler, name, "")) is None:
            continue
        allowed = f"{ignored},{context.get_option(pooler, 'track_extra_parameters', '')}"
        as_options = (senders[0].release or ()) < _AS_OPTIONS_UNTIL
        if "statement_timeout" not in allowed and not (as_options and "options" in ignored):
            message = (
                f"n8n {senders[0].version} sends statement_timeout as a startup parameter, which "
                "this PgBouncer refuses: n8n cannot connect."
            )
            parameters = ",".join(filter(None, [ignored, "statement_timeout"]))
            fix = f"{name}={parameters}  # or, on every n8n process, {_TIMEOUT}=0"
            context.add_finding(pooler, name, message, fix)


@rule(
    "pgbouncer-pool",
    "error",
    "PgBouncer's pool does not suit n8n: statement mode forbids its transactions, transaction "
    "mode drops its SETs, and a small session pool makes processes wait.",
)
def _find_unsuitable_pools(context: RuleContext) -> None:
    name = "pool_mode"
    for pooler, clients in _iter_clients(context, context.deployment.poolers):
        mode = context.get_option(pooler, name, "session")

        if mode == "statement":
            message = "pool_mode is `statement`, which forbids the transactions that n8n uses."
            context.add_finding(pooler, name, message, "pool_mode=session")
        elif mode == "transaction":
            is_public = context.get_value(clients[0], "DB_POSTGRESDB_SCHEMA") in ("public", None)
            message = (
                "pool_mode is `transaction`, so the search_path and statement_timeout that n8n "
                "sets once for each connection do not follow its queries."
            )
            fix = "pool_mode=session  # or set both with ALTER ROLE … SET"
            context.add_finding(pooler, name, message, fix, "note" if is_public else "warning")
        elif mode == "session":
            needed = _build_budget(context, clients).n8n
            size = context.get_int_option(pooler, _POOLER_SIZE, POOLER_POOL_SIZE)
            if size and needed > size:
                fix = f"{_POOLER_SIZE}={needed}"
                message = (
                    f"In session mode each connection keeps a place. n8n's {_POOL} pools can open "
                    f"{needed} and default_pool_size is {size}, so the rest wait and time out."
                )

                context.add_finding(pooler, _POOLER_SIZE, message, fix, "warning")
