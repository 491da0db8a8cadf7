import pytest

from advisor.analysis.diagnosis.runner import diagnose
from advisor.models.snapshot import NO_DATABASE
from tests.snapshots import make_context, make_job, make_queue, make_redis, make_snapshot


@pytest.mark.parametrize(("arrives", "healthy"), [(1, False), (2.5, True)])
def test_a_job_that_comes_during_the_watch_and_is_not_taken_is_not_healthy(arrives, healthy):
    def make_sample(now):
        jobs = make_queue([make_job(2, queued=arrives)] * (now >= arrives), now=now)
        return make_snapshot(now, redis=make_redis(jobs, now=now), database=NO_DATABASE)

    verdict = diagnose(make_context(*map(make_sample, (0, 1, 2, 2.5)))).verdict
    assert (verdict == "healthy") == healthy
