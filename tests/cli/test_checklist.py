from datetime import timedelta
from pathlib import Path

import pytest

from advisor.procedures.document import to_document
from advisor.procedures.record import TimelineEvent
from advisor.procedures.store import read_record
from tests.cli.run import run_cli
from tests.procedures.samples import (
    START_TIME,
    CommandLine,
    make_clean_record,
    make_evidence,
    make_record,
    make_record_with_warnings,
    make_step,
    seal_record,
    use_git_settings,
    write_record,
)


@pytest.fixture
def checklist(capsys, monkeypatch):
    use_git_settings(monkeypatch)
    return CommandLine(capsys, "checklist")


def test_verify_reports_that_only_the_digest_was_checked(checklist):
    path = write_record(make_clean_record(), "my récord.toml")
    assert checklist("verify", path) == (1, "✗ fail    Content: not signed off\n")
    assert checklist("sign", path, "--name", "lab")[0] == 0
    result = run_cli("checklist", "verify", path)
    assert result.returncode == 0
    assert "unchanged since lab sealed it" in result.stdout
    assert "Who agreed: not checked" in result.stdout
    assert checklist.run_json("verify", path)[1]["records"][0]["checked"] == ["digest"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: "# reviewed\n" + text.replace("\n[", "\n\n# a remark\n["),
        lambda text: text.replace('"lab"', "'lab'").replace(" = ", "  =  "),
    ],
)
def test_how_a_file_is_saved_is_no_change(checklist, resave):
    path, other = write_record(seal_record(make_record_with_warnings())), Path("resaved.toml")
    other.write_bytes(resave(path.read_text()).encode())
    assert checklist("verify", other)[0] == 0
    assert checklist("diff", path, other)[0] == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [("workers = 2", "workers = 3"), ('"done"', '"finished"'), ("title =", "extra = 1\ntitle =")],
)
def test_a_change_exits_1_even_where_it_leaves_no_valid_record(checklist, old, new):
    path = write_record(seal_record(make_clean_record()))
    path.write_text(path.read_text().replace(old, new, 1))
    code, text = checklist("verify", path)
    assert (code, "changed since it was sealed" in text) == (1, True)


def test_a_changed_record_shows_as_changed_and_cannot_be_signed_over(checklist):
    path = write_record(seal_record(make_clean_record()))
    path.write_text(path.read_text().replace("workers = 2", "workers = 3"))
    code, text = checklist("show", path)
    assert (code, text.splitlines()[2].startswith("✗ fail    Content: changed")) == (1, True)
    code, text = checklist("sign", path, "--name", "second")
    assert (code, "reopen it first" in text) == (1, True)


def test_sign_off_is_refused_while_a_required_step_is_open(checklist):
    record = make_clean_record()
    record.procedures["cutover"].steps["switch"] = make_step(3, "Switch", "open")
    before = write_record(record).read_bytes()
    code, text = checklist("sign", "record.toml", "--name", "lab")
    assert (code, "step 3 (Switch) is open" in text) == (1, True)
    assert Path("record.toml").read_bytes() == before


@pytest.mark.parametrize(
    "args",
    [["show"], ["verify"], ["sign", "--name=lab"], ["reopen", "--name=lab", "--reason=x"]],
)
def test_a_newer_format_is_refused_untouched(checklist, args):
    path = write_record(
        to_document(seal_record(make_clean_record())) | {"format": 2, "future": True}
    )
    before = path.read_bytes()
    code, text = checklist(*args, path)
    assert (code, "format 2 is newer" in text, text.count("\n")) == (2, True, 1)
    assert path.read_bytes() == before


def test_read_commands_leave_the_directory_unchanged(checklist, tmp_path):
    path = write_record(seal_record(make_record_with_warnings()))

    def read_directory():
        return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in tmp_path.iterdir()}

    before = read_directory()
    for args in (["show", path], ["verify", path], ["diff", path, path]):
        for output in ("text", "json", "markdown"):
            assert checklist(*args, "--format", output)[0] == 0
    assert read_directory() == before


def test_show_puts_every_kind_of_warning_before_the_steps(checklist):
    path = write_record(seal_record(make_record_with_warnings()))
    top = checklist("show", path)[1].partition("Why this verdict")[0]
    for expected in (
        "being rotated",
        "no staging",
        "no URL",
        "typed 12; measured 40",
        "9 days old",
    ):
        assert expected in top
    kinds = [item["kind"] for item in checklist.run_json("show", path)[1]["records"][0]["concerns"]]
    assert kinds == ["waived", "skipped", "unknown", "unknown", "overruled", "old"]
    assert "6 of 6 steps closed, 3 backed by measured evidence" in top


def test_show_has_the_other_agreed_tables(checklist):
    record = make_record_with_warnings()
    record.sections["placement-wf1"] = {
        "workflow": "Nightly import",
        "verdict": "split",
        "by": "lab",
    }
    text = checklist("show", write_record(record))[1]
    for expected in (
        "growth    1.5",
        "Bulk, 5 reserved: Nightly import",
        "or move: Nightly import",
    ):
        assert expected in text


def test_evidence_is_old_by_the_sign_off_and_not_by_today(checklist):
    path = write_record(seal_record(make_clean_record()))
    path.write_text(path.read_text().replace(f"{START_TIME.year}-", "2020-"))
    assert checklist.run_json("show", path)[1]["records"][0]["concerns"] == []


def test_typing_more_than_a_lower_bound_overrules_nothing(checklist):
    record = make_clean_record()
    peak = record.answers["peak"]
    peak.lower_bound_reason, peak.user_value = "the history spans 2 h", 60
    assert "No waiver" in checklist("show", write_record(record))[1]
    peak.user_value = 20
    assert "typed 20; measured 40" in checklist("show", write_record(record))[1]


def test_a_drill_that_failed_after_its_step_was_closed_is_a_warning(checklist):
    record = make_clean_record()
    record.measurements["restore-drill"] = make_evidence(
        "A backup restores", "fail", "3 workflows missing"
    )
    (concern,) = checklist.run_json("show", write_record(record))[1]["records"][0]["concerns"]
    assert concern["kind"] == "failing"


def test_an_incident_is_written_up_with_its_findings_and_timeline(checklist):
    observed = {"no-worker": make_evidence("A worker is connected", "fail", "none is")}
    question = {"question": "Is a worker up?", "answer": False, "answered_by": "probes"}
    record = make_record(
        "stuck", "runbook", look=make_step(7, "Look", observed=observed, **question)
    )
    record.timeline = [
        TimelineEvent(
            at=START_TIME + timedelta(minutes=5), by="lab", description="noted: <b>@all</b> [x](y)"
        ),
        TimelineEvent(at=START_TIME, by="probes", description="Is a worker up? No"),
    ]
    code, text = checklist("show", write_record(record), "--format", "markdown")
    assert code == 0
    assert "1 step in 7 min, finished" in text
    assert "## What the probes found\n\n- ✗ **fail** A worker is connected: none is" in text
    assert text.index("probes: Is a worker up? No") < text.index(r"\<b\>\@all\</b\> \[x\](y)")


def test_reopening_voids_signatures_and_keeps_who_had_signed(checklist):
    path = write_record(seal_record(make_clean_record()))
    checklist("sign", path, "--name", "second", "--role", "reviewer")
    assert checklist("reopen", path, "--name", "lab", "--reason", "a third worker")[0] == 0
    assert checklist("verify", path) == (1, "✗ fail    Content: not signed off since reopening\n")
    assert checklist("reopen", path, "--name", "lab", "--reason", "again")[0] == 1
    assert checklist("sign", path, "--name", "lab")[0] == 0
    assert "The signatures of lab, second (reviewer) are void" in checklist("show", path)[1]
    assert [item.name for item in read_record(path)[0].signatures] == ["lab"]


def test_diff_groups_changes_by_subject(checklist):
    old, new = make_clean_record(), make_clean_record()
    new.plan = new.plan.model_copy(update={"workers": 3})
    new.screen_id = "sizing"
    new.verdict.reasons.append("Restarts kill runs")
    steps = new.procedures["cutover"].steps
    steps["redis"].evidence["redis-password"] = make_evidence("Redis has a password", "warn")
    steps["backup"].at += timedelta(minutes=1)
    steps["load"] = make_step(3, "Load staging", "skipped", reason="no staging")
    code, text = checklist("diff", write_record(old, "a.toml"), write_record(new, "b.toml"))
    assert code == 1
    assert text.startswith("5 differences from a.toml to b.toml.")
    assert "Plan\n• Changed workers: 2 → 3" in text
    assert "Added because: Restarts kill runs" in text
    assert "step 2 (Set up Redis)\n• Changed evidence: redis-password: status: pass → warn" in text
    assert "step 3 (Load staging)\n• Added skipped" in text
    assert "Only a time differs (1)\n• Cutover, step 1 (Back up)" in text


def test_a_time_at_the_edge_of_the_calendar_is_refused(checklist):
    path = write_record(make_clean_record())
    path.write_text(path.read_text().replace(str(START_TIME), "9999-12-31 23:00:00-05:00"))
    code, text = checklist("show", path)
    assert (code, "created_at" in text) == (2, True)


def test_several_files_are_each_reported_and_the_worst_decides(checklist):
    files = (
        write_record(seal_record(make_clean_record()), "a.toml"),
        write_record(make_clean_record(), "b.toml"),
    )
    code, data = checklist.run_json("verify", *files)
    assert (code, [item["status"] for item in data["records"]]) == (1, ["pass", "fail"])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["show", "absent.toml"], "absent.toml: No such file"),
        (["verify", "."], "Is a directory"),
        (["verify", "gitconfig"], "not a record"),
        (["sign", "record.toml", "--name", " "], "takes a name"),
        (["sign", "record.toml", "--name=lab", "--key=absent"], "absent: no such key file"),
        (["sign", "record.toml", "--name=lab", "--key="], "--no-key"),
        (["verify", "record.toml", "--require", "0"], "from 1 to 100"),
        (["verify", "record.toml", "--allowed-signers", "absent"], "absent: No such file"),
    ],
)
def test_bad_input_gets_one_line(checklist, args, cause):
    write_record(make_clean_record())
    code, text = checklist(*args)
    assert (code, cause in text, text.count("\n")) == (2, True, 1), text
