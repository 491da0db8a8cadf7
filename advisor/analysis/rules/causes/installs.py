"""Processes that should not be running together."""

from advisor.analysis.commands.kubernetes_platform import KubernetesPlatform
from advisor.analysis.diagnosis.causes import CauseResult, RuledOut, register_cause
from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.engine.finding import AlternativeCause, Finding, RemediationCommand
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.engine.missing_value import catch_missing
from advisor.analysis.fleet import get_n8n_version, group_by_version, list_instances
from advisor.common.formatting import format_count, format_list
from advisor.models.unavailable import get_or_none

_RETRY = "look again in a minute"


@register_cause("version-skew", "All processes run one version", rank=210)
def diagnose_version_skew(context: DiagnosisContext) -> CauseResult:
    by_version = dict(sorted(group_by_version(context.snapshot).items()))
    if len(by_version) < 2:
        roles = {instance.kind for instance in list_instances(context.n8n_redis)}
        for process in context.snapshot.processes:
            if (metrics := get_or_none(process.metrics)) and metrics.version:
                roles.add(process.role)
        if roles >= {"main", "worker"}:
            return RuledOut(f"every process seen is on {next(iter(by_version))}")
        raise InconclusiveError("it takes Redis's registry, or the metrics of main and a worker")
    main, alternative = get_n8n_version(context.snapshot), None
    if len(list_instances(context.n8n_redis, "worker")) > (context.worker_count or 0):
        alternative = AlternativeCause("the entry of a process that was just killed", _RETRY)
    return Finding(
        message=f"n8n's processes run different versions: {', '.join(by_version)}",
        evidence=tuple(f"{key}: {format_list(names, 4)}" for key, names in by_version.items()),
        fix=f"Pin one version for all of them. Main is on {main}. Unless a rolling upgrade is "
        "under way, set the others to it and restart them.",
        steps=(
            context.builder.suggest_worker_restart("With the version pinned, restart the workers"),
            *context.builder.suggest_webhook_restart(),
        ),
        avoid="Do not take main back to an older version: the database has been migrated.",
        alternative=alternative,
    )


@register_cause("multiple-mains", "Only one main leads", rank=130)
def diagnose_multiple_mains(context: DiagnosisContext) -> CauseResult:
    redis, builder = context.redis, context.builder
    # The registry keeps a killed main for a minute, and other queues of this db share it.
    listening, alternative = None, None
    if redis.subscriber_counts and redis.mains_listening is not None:
        producers = redis.subscriber_counts[0].producers
        if producers > 1 and not redis.mains_listening:
            reason = "no main shows under this key prefix: add ?key_prefix= to the URL"
            raise InconclusiveError(reason)
        listening = min(redis.mains_listening or producers, producers)
        if listening < 2:
            return RuledOut(f"{format_count(listening, 'main')} connected")
    if mains := list_instances(redis, "main"):
        evidence = [f"{main.host_id} acts as leader" for main in mains if main.role == "leader"]
        if (number := len(evidence)) < 2:
            registered = format_count(len(mains), "main")
            return RuledOut(f"{registered} registered, with one leader at most")
        if listening is None:
            alternative = AlternativeCause("the entry of a main that was just killed", _RETRY)
    elif listening is None or redis.leader_elected is None or not redis.is_single_db:
        reason = "n8n 1 has no registry, and this Redis's listeners cannot be told apart"
        raise InconclusiveError(reason)
    elif redis.leader_elected:
        return RuledOut(f"{listening} mains have elected a leader")
    else:
        number, evidence = listening, [f"{listening} mains listen, and none was elected leader"]
    platform, services = builder.platform, builder.deployment.mains
    if isinstance(platform, KubernetesPlatform) and len(services) == 1:
        step = RemediationCommand("Keep one", catch_missing(platform.scale)(services[0], 1))
    else:
        command = builder.run_redis("CLIENT", "LIST", "TYPE", "pubsub")
        step = RemediationCommand("Find their addresses", command)
    return Finding(
        message=f"{number} mains each act as the only one, so schedules fire more than once",
        evidence=tuple(evidence),
        fix="Stop all but one. The extra one is often a worker without `worker` in its command. "
        "If it belongs to another install, give that install its own QUEUE_BULL_PREFIX.",
        steps=(step,),
        avoid="Do not just set N8N_MULTI_MAIN_SETUP_ENABLED: unlicensed, main will not start.",
        alternative=alternative,
    )
