import contextlib
import os

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from advisor.actions.check import run_lint
from advisor.common.errors import InputError
from tests.deployments.build import CASES, check_paths, write_compose, write_file


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("services:\n  a: [\n  b: hunter2\n c", "bad/compose.yaml:5: not valid YAML"),
        ("services:\n\ta: {}", "not tabs"),
        ("services: &a {a: *a}", "no anchor"),
        ("include: [compose.yaml]", "include loop"),
        ("include: [absent.yaml]", "there is no bad/absent.yaml"),
        ("services: {a: {extends: b}, b: {extends: a}}", "extends loop"),
        ("services:\n  a: {}\n  a: {}", "compose.yaml:3: a is given twice"),
        ("services: {}".encode("utf-16").decode("latin-1"), "save it as UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_and_the_others_are_checked(content, cause):
    write_file("bad/compose.yaml", content)
    write_compose(file="good/compose.yaml")
    result = check_paths()
    (error,) = result.refused
    assert cause in error
    assert "hunter2" not in error
    assert len(result.deployments) == 1


def test_a_quote_left_open_in_an_env_file():
    write_compose()
    write_file(".env", 'A=1\nB="open')
    with pytest.raises(InputError, match=r"\.env:2: not a NAME=value line"):
        check_paths()


def test_nothing_is_run_and_no_pipe_is_read(tmp_path):
    os.mkfifo("pipe")
    write_file(".env", "KEY=$(touch ran)`touch ran`")
    write_compose(
        {"N8N_ENCRYPTION_KEY": "$KEY", "env_file": "pipe"},
        redis={"command": ["sh", "-c", "redis-server $$(touch ran)"]},
    )
    write_file("tags.yaml", "n8n: !!python/object/apply:os.system [touch ran]")
    assert check_paths().deployments
    assert not (tmp_path / "ran").exists()


TOKENS = [
    "",
    "worker",
    "-c",
    "sh",
    "${",
    "$(",
    "'",
    ":",
    "/",
    "-1",
    "1e999",
    "٣",
    "²",
    "\\",
    "~x",
    "[",
]
KEYS = ["name", "path", "file", "service", "source", "target", "port", "value", "kind", "items"]
ARBITRARY_VALUES = st.recursive(
    st.none() | st.lists(st.sampled_from(TOKENS), max_size=3).map("".join) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=4,
)
FIELDS = [
    *("extends", "env_file", "entrypoint", "build", "labels", "networks", "network_mode"),
    *("secrets", "configs", "profiles", "volumes_from", "links", "mem_limit", "scale", "volumes"),
]
SAMPLES = [
    list(yaml.safe_load_all(file.read_text()))
    for name in ("runner-points-at-main", "pgbouncer-statement-timeout", "k8s-several-mains")
    for file in (CASES / name).glob("*.y*ml")
]


def iter_collections(node):
    if isinstance(node, dict | list):
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from iter_collections(child)


@settings(max_examples=int(os.environ.get("FUZZ", 120)), suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_value_anywhere_gives_a_result_or_an_input_error(data):
    documents = yaml.safe_load(yaml.safe_dump(data.draw(st.sampled_from(SAMPLES))))
    for _ in range(4):
        collection = data.draw(
            st.sampled_from([node for node in iter_collections(documents) if node])
        )
        keys = [*collection, *FIELDS] if isinstance(collection, dict) else range(len(collection))
        collection[data.draw(st.sampled_from(keys))] = data.draw(ARBITRARY_VALUES)
    with contextlib.suppress(InputError):
        result = run_lint([], yaml.safe_dump_all(documents).encode(), None)
        assert result.deployments or result.refused
