from pathlib import Path

import pytest

from tests.analysis.retention.stored import insert_finished
from tests.cli.run import run_cli_json
from tests.lab.n8n import N8n
from tests.lab.process import wait_until
from tests.lab.tables import Tables

pytestmark = pytest.mark.n8n

LIMIT = {"EXECUTIONS_DATA_PRUNE_MAX_COUNT": "500"}
AT_ONCE = {"EXECUTIONS_DATA_PRUNE_SOFT_DELETE_INTERVAL": "0.05"}


def test_n8n_keeps_the_days_that_were_predicted(start):
    lab = start(N8n("regular", sqlite=True, env=LIMIT | AT_ONCE, autostart=False))
    ((workflow,),) = lab.run_sql("SELECT min(id) FROM workflow_entity")
    insert_finished(Tables(lab.sqlite), 1200, 12, workflow=workflow)
    Path("main.env").write_text("".join(f"{name}={text}\n" for name, text in LIMIT.items()))

    def run_retention():
        return run_cli_json("retention", "--sqlite", lab.sqlite, "--from", "main.env")[1]

    before = run_retention()
    assert before["current"]["days"] == pytest.approx(5, rel=0.02)
    assert before["outcomes"]["pruning"]["status"] == "warn"

    lab.start_main()
    pruned = 'SELECT 1 FROM execution_entity WHERE "deletedAt" IS NOT NULL'
    wait_until(lambda: lab.run_sql(pruned), "n8n to prune")
    after = run_retention()
    assert after["stored"]["executions"] == 500
    assert after["stored"]["days"] == pytest.approx(before["current"]["days"], rel=0.02)
    assert after["outcomes"]["pruning"]["status"] == "pass"
    unread = run_cli_json("retention", "--sqlite", lab.sqlite)[1]["outcomes"]["pruning"]
    assert unread["summary"] == "the oldest executions are being deleted now"
