"""Builds the samples of a stack over three seconds."""

from advisor.analysis.diagnosis.runner import diagnose
from advisor.models.deployment import Deployment, Origin, Process
from tests import snapshots as s

SECONDS = (0, 1, 2, 3)
_ORIGIN = Origin("compose.yaml")
COMPOSE_PROJECT = Deployment(
    kind="compose",
    files=(_ORIGIN.file,),
    processes=(Process(name="jobs", origin=_ORIGIN, role="worker", replicas=2),),
)


def run_diagnosis(at_second, **context):
    """`at_second(now)` gives the parts of the snapshot that differ from a healthy one."""
    return diagnose(
        s.make_context(*(s.make_snapshot(now, **at_second(now)) for now in SECONDS), **context)
    )


def make_stack(
    now, waiting=(), active=(), *, rows=(), workers=2, busy=None, postgres=None, **redis
):
    """Redis and the database agree: each job has its row."""
    queue = s.make_queue(waiting, active, now, **redis.pop("queue", {}))
    job_rows = [s.make_row(int(job.id), "new", _get_offset_s(job.queued_at)) for job in waiting]
    job_rows += [
        s.make_row(
            int(job.id), "running", _get_offset_s(job.queued_at), _get_offset_s(job.taken_at)
        )
        for job in active
    ]
    executions = s.make_executions(*job_rows, *rows, job_rows={row.id: row for row in job_rows})
    busy = bool(waiting) if busy is None else busy
    return {
        "redis": s.make_redis(queue, workers=workers, busy=busy, now=now, **redis),
        "database": s.make_database(executions, server=postgres, now=now),
    }


def _get_offset_s(timestamp):
    return timestamp and (timestamp - s.START).total_seconds()


def make_waiting(numbers, queued=-20, **fields):
    return [s.make_job(number, queued, **fields) for number in numbers]


def make_active(numbers, now, taken=-300, lock_s=58, holders="ab"):
    return [
        s.make_job(number, taken, taken, lock_s=lock_s - now, holder=holders[number % len(holders)])
        for number in numbers
    ]


def simulate_queue(now, arrivals, run_s, slots=10):
    """A queue that is served in order. `arrivals` are the jobs' arrival times, in seconds."""
    free, queue, active, done = [-1e9] * slots, [], [], []
    for number, arrived in enumerate(arrivals, 1):
        slot = free.index(min(free))
        started = max(arrived, free[slot])
        free[slot] = started + run_s
        if arrived > now:
            break
        if started > now:
            queue.append(s.make_job(number, arrived))
        elif free[slot] > now:
            active.append(s.make_job(number, arrived, started, holder="ab"[slot % 2]))
        else:
            done.append(s.make_row(number, "success", arrived, started, free[slot]))
    last = len(queue) + len(active) + len(done)
    return make_stack(now, queue, active, rows=done[-200:], queue={"last_job_id": last})
