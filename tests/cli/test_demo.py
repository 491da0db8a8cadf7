import re

import pytest

from advisor.actions.demo import DEFAULT_SCENARIO, SCENARIOS, get_recording_path
from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.engine.context import Context
from advisor.sources.recording import Recording
from tests.cli.run import run_cli, run_cli_json
from tests.lab.n8n import ENCRYPTION_KEY
from tests.lab.postgres import PASSWORD
from tests.recorded import read_recording_text


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_recording_shows_what_it_is_named_for(name):
    recording = Recording(get_recording_path(name))
    verdict = diagnose(Context(recording.get_samples(300), deployment=recording.deployment)).verdict
    assert verdict == ("concurrency-cap" if name == DEFAULT_SCENARIO else name)


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_recording_is_small_and_names_no_secret_or_path(name):
    assert get_recording_path(name).stat().st_size < 150_000
    text = read_recording_text(get_recording_path(name))
    assert "Sync orders" in text
    assert PASSWORD not in text and ENCRYPTION_KEY not in text
    assert not re.findall(r"/(?:tmp|home|root|work|Users)/", text)


def test_the_default_has_data_for_every_command():
    replay = ["--replay", run_cli("demo", "--path").stdout.strip()]
    assert run_cli_json("size", *replay)[1]["history"]["executions"] > 5000
    assert run_cli_json("check", *replay)[1]["findings"]
    assert run_cli("retention", *replay).returncode in (0, 1)


def test_an_unknown_scenario_names_the_known_ones():
    result = run_cli("demo", "no-workers")
    assert result.returncode == 2
    assert all(name in result.stderr for name in SCENARIOS)
