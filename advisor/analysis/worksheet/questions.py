"""The worksheet's questions, in the order in which they are asked."""

from collections.abc import Mapping

from advisor.analysis.limits.capacity import MIN_CONCURRENCY, MIN_WORKERS
from advisor.analysis.worksheet.question import (
    NO_CAP,
    NOBODY,
    AmountQuestion,
    Band,
    CapQuestion,
    NameQuestion,
    Question,
)
from advisor.common.dimensions import DAILY_RATE, WORKING_HOURS
from advisor.common.numbers import Quantity, declare_count
from advisor.models.settings import CAP_SETTING, DEFAULT_CONCURRENCY

_MAX_ANSWER = 10**9

LOW_PEAK = MIN_CONCURRENCY
TYPICAL_PEAK = DEFAULT_CONCURRENCY
MAX_PROCESS_LOAD = 20
MIN_FLEET_SLOTS = MIN_WORKERS * MAX_PROCESS_LOAD
LOW_VOLUME = 500
MIN_OPS_HOURS = 2
RESTORE_DAYS = 90


def _make_yes_no(yes: str, no: str) -> tuple[Band, Band]:
    return Band("yes", yes), Band("no", no)


_VERDICT_QUESTIONS = (
    # The stack.
    Question(
        id="hosting",
        topic="Hosting",
        text="Who runs this n8n?",
        help="On n8n Cloud the plan sets how many executions run at once. There is no Redis of "
        "yours to configure.",
        bands=(
            Band("self-hosted", "you host n8n yourselves", "self-hosted"),
            Band("cloud", "it runs on n8n Cloud", "n8n Cloud"),
        ),
        healthy_band="self-hosted",
    ),
    Question(
        id="mode",
        topic="Mode",
        text="Which mode does it run in today?",
        help="Read EXECUTIONS_MODE on main. Unset means regular: one process serves the editor, "
        "takes webhooks and runs the workflows.",
        bands=(
            Band("regular", "it runs in regular mode", "regular mode"),
            Band("queue", "it runs in queue mode", "queue mode"),
        ),
        healthy_band="regular",
    ),
    CapQuestion(
        id="cap",
        topic="Concurrency cap",
        text=f"What is {CAP_SETTING} set to?",
        help="Unset or -1 means none. With a cap, further webhook, trigger and chat runs wait "
        "their turn. Manual runs, error workflows and sub-workflows pass it by.",
        quantity=declare_count(1, _MAX_ANSWER),
        limits=(LOW_PEAK, MAX_PROCESS_LOAD - 1),
        claim_template="the concurrency cap is {}",
        bands=(
            Band("low", f"the cap is {LOW_PEAK} or less"),
            Band("modest", f"the cap is {LOW_PEAK + 1} to {MAX_PROCESS_LOAD - 1}"),
            Band("high", f"the cap is {MAX_PROCESS_LOAD} or more"),
            Band(NO_CAP, "no concurrency cap is set"),
        ),
        healthy_band=NO_CAP,
    ),
    # Symptoms.
    Question(
        id="editor",
        topic="Editor and API",
        text="How do the editor and the API respond in the busiest hour?",
        help="Judge it at the peak, with today's cap. If it is just as slow when nothing runs, "
        "executions are not the cause, and moving them to workers will not help.",
        bands=(
            Band("fine", "the editor responds well at peak", "fine"),
            Band("under-load", "the editor slows while executions run", "slow under load"),
            Band("always", "the editor is slow even when nothing runs", "slow even when idle"),
        ),
        healthy_band="fine",
    ),
    Question(
        id="replies",
        topic="Webhook replies",
        text="How quickly do webhooks answer in the busiest hour?",
        help="Senders that deliver twice are a sign of slow replies. A call that is slow on its "
        "own is just as slow on a worker: workers add throughput, not speed.",
        bands=(
            Band("fine", "webhooks answer in time", "fine, or no webhooks"),
            Band("under-load", "webhook replies slow as runs pile up", "slow under load"),
            Band("always", "a single webhook call is slow on its own", "slow even alone"),
        ),
        healthy_band="fine",
    ),
    Question(
        id="cpu",
        topic="Pinned process",
        text="Does a process stay near 100% of a core for minutes at peak?",
        help="Look at `top` or `docker stats`. A spike does not count. Main's task runner, which "
        "runs Code nodes, counts as main. Busy workers do not count.",
        bands=(
            Band("none", "no process is pinned at peak", "none"),
            Band("n8n", "main pins a core at peak", "n8n's main"),
            Band("database", "the database is the hot process", "database or Redis"),
        ),
        healthy_band="none",
    ),
    Question(
        id="memory",
        topic="Memory",
        text="Does n8n run short of memory?",
        help="Memory that grows with the number of runs can be spread over workers. One run "
        "that fills the box will fill a worker too.",
        bands=(
            Band("steady", "memory is steady", "no"),
            Band("with-runs", "memory runs short as runs pile up", "as runs pile up"),
            Band("one-run", "a single run's data exhausts memory", "from a single run"),
        ),
        healthy_band="steady",
    ),
    Question(
        id="waits",
        topic="Executions wait",
        text="In the busiest hour, do executions wait seconds or more to start?",
        help="They show as Queued. Regular mode with no cap starts every run at once, however "
        "many there are, so a stack can be overloaded without any wait.",
        bands=_make_yes_no("executions wait to start at peak", "executions start at once"),
        healthy_band="no",
    ),
    Question(
        id="ingress",
        topic="Webhook flood",
        text="Is taking in webhook calls, by their sheer number, too much for main?",
        help="This is about the calls, not the runs that they start. Workers leave the calls on "
        "main. Only webhook processors take them off, and those need queue mode.",
        bands=_make_yes_no(
            "webhook intake needs to scale by itself", "main keeps up with the calls"
        ),
        healthy_band="no",
    ),
    Question(
        id="one-workflow",
        topic="One workflow at fault",
        text="Does the trouble come down to one slow or heavy workflow?",
        help="Such as a very large graph, a Code node that loops over all pairs of items, or a "
        "call per item where a batch would do. A small workflow that runs very often is not one.",
        bands=_make_yes_no("one workflow causes the trouble", "no single workflow is at fault"),
        healthy_band="no",
    ),
    Question(
        id="restarts",
        topic="Restarts during runs",
        text="Must main restart without waiting for running executions to finish?",
        help="Workers carry on while main restarts. A process that is itself stopped, worker or "
        "main, waits only N8N_GRACEFUL_SHUTDOWN_TIMEOUT (30 s). If raising that would do, say no.",
        bands=_make_yes_no("main must restart while runs go on", "restarts can wait for runs"),
        healthy_band="no",
    ),
    Question(
        id="cap-starves",
        topic="No cap fits",
        text="Have you found that a cap high enough for the peak starves the editor?",
        help="Say no if you have not tried another value.",
        bands=_make_yes_no(
            "no cap serves both the peak and the editor", "a better cap has not been ruled out"
        ),
        healthy_band="no",
    ),
    # Load.
    AmountQuestion(
        id="peak",
        topic="Peak at once",
        text="How many production executions ran at once, at most, in the last 30 days?",
        help="Count webhook, trigger and chat runs, without sub-workflows. Two weeks will do.",
        quantity=declare_count(0, _MAX_ANSWER),
        limits=(LOW_PEAK, TYPICAL_PEAK, MIN_FLEET_SLOTS),
        claim_template="the peak is {} at once",
        bands=(
            Band("few", f"the peak is {LOW_PEAK} or less"),
            Band("some", f"the peak is {LOW_PEAK + 1} to {TYPICAL_PEAK}"),
            Band("bursts", f"the peak is {TYPICAL_PEAK + 1} to {MIN_FLEET_SLOTS}"),
            Band("high", f"the peak is over {MIN_FLEET_SLOTS}"),
        ),
    ),
    AmountQuestion(
        id="volume",
        topic="Executions a day",
        text="How many production executions run on a usual day?",
        help="n8n's overview page counts the last seven days. Bursts matter more than volume.",
        quantity=Quantity(0, _MAX_ANSWER, DAILY_RATE, is_integer=True),
        limits=(LOW_VOLUME - 1,),
        claim_template="the volume is {} a day",
        bands=(
            Band("low", f"the volume is under {LOW_VOLUME} a day"),
            Band("more", f"the volume is {LOW_VOLUME} a day or more"),
        ),
    ),
    Question(
        id="real-traffic",
        topic="Peak recurs",
        text="Is the peak everyday production traffic?",
        help="Say no if it was an import, a replay of old events or manual runs.",
        bands=_make_yes_no("the peak is everyday traffic", "the peak was a one-off"),
        healthy_band="yes",
    ),
    Question(
        id="deep-trees",
        topic="Heavy sub-workflow use",
        text="Does a busy workflow call sub-workflows deeply, or once for each item?",
        help="Sub-workflows run in their parent's process and take no slot. One worker carries "
        "the whole tree while the others idle.",
        bands=_make_yes_no("busy workflows have heavy call trees", "call trees are shallow"),
        healthy_band="no",
    ),
    # Readiness.
    AmountQuestion(
        id="ops-hours",
        topic="Ops hours a month",
        text="How many hours a month can you give to Redis and workers?",
        help="They need upgrades in step with main, monitoring and backups. One thing that can "
        "fail becomes at least three.",
        quantity=Quantity(0, _MAX_ANSWER, WORKING_HOURS, "h", is_integer=True),
        limits=(MIN_OPS_HOURS - 1,),
        claim_template="Redis and workers get {} h a month",
        bands=(
            Band("hardly", f"under {MIN_OPS_HOURS} h a month is left for Redis and workers"),
            Band("enough", f"Redis and workers get {MIN_OPS_HOURS} h a month or more"),
        ),
        healthy_band="enough",
    ),
    NameQuestion(
        id="owner",
        topic="Who is paged",
        text="Who is paged when the queue has been growing for 15 minutes?",
        help="A person or a rota that has agreed to it. A queue that nobody watches fails "
        "quietly: main keeps accepting work that never runs.",
        claim_template="the queue pages {}",
        bands=(
            Band("named", "someone agrees to be paged for the queue"),
            Band(NOBODY, "nobody is paged for the queue"),
        ),
        healthy_band="named",
    ),
    Question(
        id="database",
        topic="Database",
        text="Which database does n8n use?",
        help="It is SQLite unless DB_TYPE is exactly postgresdb. n8n does not support queue "
        "mode on SQLite, though it starts with only a warning.",
        bands=(
            Band("sqlite", "the database is SQLite", "SQLite"),
            Band("postgres", "the database is Postgres", "Postgres"),
        ),
        healthy_band="postgres",
    ),
    Question(
        id="two-mains",
        topic="Two mains",
        text="Do two main processes share this database, without multi-main?",
        help="A second `n8n start` is no failover. Both fire every schedule and poll.",
        bands=_make_yes_no("two mains run without multi-main", "no stray main runs"),
        healthy_band="no",
    ),
    Question(
        id="restored",
        topic="Restore rehearsed",
        text=f"Has a backup been restored into a scratch database in the last {RESTORE_DAYS} days?",
        help="`n8n-advisor drill restore` rehearses it, and with --record answers this.",
        bands=_make_yes_no("a restore was rehearsed lately", "no restore was rehearsed lately"),
        healthy_band="yes",
    ),
)

CUTOVER_QUESTIONS = (
    Question(
        id="large-payloads",
        topic="Large payloads",
        text="Do workflows handle files, or answer webhooks, of more than a few megabytes?",
        help="Workers need a binary store that they all share, and a webhook's response travels "
        "back through Redis.",
        bands=_make_yes_no("payloads are large", "payloads are small"),
    ),
    Question(
        id="failover",
        topic="Main must fail over",
        text="Must the editor and schedules survive the loss of main?",
        help="That takes multi-main and an Enterprise licence. It comes after workers, and is "
        "no substitute for them.",
        bands=_make_yes_no("main must fail over", "one main will do"),
    ),
)
"""These select checklists, and never change the verdict."""

QUESTIONS: Mapping[str, Question] = {
    question.id: question for question in (*_VERDICT_QUESTIONS, *CUTOVER_QUESTIONS)
}
