import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from advisor.actions.workflows import check_workflow_files
from advisor.analysis.workflows.placement.verdict import evaluate_placement
from advisor.analysis.workflows.runner import run_workflow_rules
from advisor.models.workflow import WorkflowSet
from advisor.sources.workflows import files
from advisor.sources.workflows.nodes import _BY_PARAMETERS
from advisor.sources.workflows.parameters import NodeParameters
from tests.analysis.workflows.builders import (
    CALLED,
    RETRY,
    SCHEDULE,
    SET,
    make_call,
    make_charge,
    make_hook,
    make_http,
    make_workflow,
    read_workflows,
)

PAYING = make_workflow(
    SCHEDULE, make_charge() | RETRY | {"name": "Zahlung für €"}, errorWorkflow="elsewhere"
)
TEXT = json.dumps(PAYING, indent=2, ensure_ascii=False)


def check_content(content):
    Path("a b.json").write_bytes(content.encode() if isinstance(content, str) else content)
    return check_workflow_files(["a b.json"])


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        json.dumps(PAYING, indent=2),
        f"[{json.dumps(make_workflow(SET), indent=2)},\n{TEXT}]",
        f'{{"data": [{TEXT}], "nextCursor": null}}',
        f'{{"data": {TEXT}}}',
    ],
    ids=["editor", "windows", "escaped", "cli", "api-page", "api-one"],
)
def test_every_export_gives_the_same_finding_at_its_line(text):
    [finding] = check_content(text).findings
    assert (finding.rule, finding.subject) == ("retry-repeats-write", "Zahlung für €")
    assert '"name": "Zahlung' in text.split("\n")[finding.line - 1]


def test_the_published_version_counts_where_the_api_gives_it():
    draft = make_workflow(SCHEDULE, SET, errorWorkflow="elsewhere")
    assert len(check_content(json.dumps(draft | {"activeVersion": PAYING})).findings) == 1


def test_calls_are_followed_from_file_to_file():
    for name, other in ("ab", "ba"):
        Path(f"{name}.json").write_text(
            json.dumps(make_workflow(CALLED, make_call(other), id=name))
        )
    findings = check_workflow_files(["a.json", "b.json"]).findings
    assert [(item.rule, item.file) for item in findings] == [
        ("call-cycle", "a.json"),
        ("call-cycle", "b.json"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a b.json:1: the file is empty"),
        ('{\n"nodes": [', "a b.json:2: the JSON is cut off"),
        ('{\n"nodes": [],\n}', "a b.json:3: JSON is malformed"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        ('{"nodes": [{"name": 1}], "connections": {}}', "not a valid workflow"),
        ('{"nodes": [], "x": ' + "[" * 1_000_000, "nested far deeper"),
    ],
    ids=range(6),
)
def test_an_invalid_file_is_named_with_its_cause(content, message):
    result = check_content(content)
    assert message in next(iter(result.invalid_files)) and result.workflow_count == 0


def test_one_damaged_workflow_does_not_hide_the_others():
    result = check_content(f'[{TEXT},\n{{"nodes": 5, "connections": {{}}}}]')
    assert (result.workflow_count, len(result.findings)) == (1, 1)
    assert next(iter(result.invalid_files)).startswith(f"a b.json:{TEXT.count('\n') + 2}: ")


@pytest.mark.parametrize("content", ['{"name": "package"}', "[1, 2]", '{"nodes": 3}', "null"])
def test_unrelated_json_is_not_an_error(content):
    result = check_content(content)
    assert (result.other_files, result.invalid_files) == (["a b.json"], {})


def test_what_cannot_be_opened_or_is_too_large(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    assert "larger than 10 B" in next(iter(check_content(TEXT).invalid_files))
    assert list(check_workflow_files(["gone.json", "."]).invalid_files) == [
        "gone.json: No such file or directory",
        ".: not a regular file",
    ]


def test_nothing_secret_is_kept_and_a_recording_gives_it_all_back():
    secret = make_http(
        "https://u:marker@n8n.example/webhook/marker?key=marker", "POST", jsonBody="marker"
    )
    workflows = read_workflows(
        make_workflow(make_hook("marker"), secret | RETRY | {"notes": "marker"})
    )
    assert b"marker" not in workflows.to_bytes()
    assert WorkflowSet.from_bytes(workflows.to_bytes()) == workflows


TOKENS = [
    "POST",
    "each",
    "combine",
    "combineByPosition",
    "executeQuery",
    "getAll",
    "a",
    "inf",
    "nan",
]
KEYS = ["value", "batching", "batch", "pagination", "maxIterations", "values", "waitForSubWorkflow"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(TOKENS) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2)
    ),
    max_leaves=4,
)
KINDS = [*_BY_PARAMETERS, "postgres", "slack", "if", "executeWorkflowTrigger", "stickyNote"]
SETTINGS = [
    "disabled",
    "notes",
    "retryOnFail",
    "maxTries",
    "onError",
    "executeOnce",
    "continueOnFail",
]
NAMES = st.sampled_from("abcdef")
NODES = st.builds(
    lambda name, kind, parameters, fields: {
        "name": name,
        "type": f"n8n-nodes-base.{kind}",
        "parameters": parameters,
        **fields,
    },
    NAMES,
    st.sampled_from(KINDS),
    st.dictionaries(st.sampled_from(NodeParameters.__struct_encode_fields__), VALUES, max_size=8),
    st.dictionaries(st.sampled_from(SETTINGS), VALUES, max_size=3),
)
LINKS = st.fixed_dictionaries({"node": NAMES, "index": st.integers(-1, 2)})
OUTPUTS = st.dictionaries(
    st.sampled_from(["main", "ai_tool"]), st.lists(st.lists(LINKS, max_size=2), max_size=2)
)


@settings(max_examples=150)
@given(st.lists(NODES, max_size=7), st.dictionaries(NAMES, OUTPUTS))
def test_any_graph_with_any_parameters_is_checked(nodes, connections):
    workflows = read_workflows({"id": "a", "nodes": nodes, "connections": connections})
    names = {item["name"] for item in nodes}
    assert {finding.subject for finding in run_workflow_rules(workflows)} <= names
    assert set(evaluate_placement(workflows.workflows[0], None, {"customers": True}).nodes) <= names
