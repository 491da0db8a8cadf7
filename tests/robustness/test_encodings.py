"""Deployments, workflows, keys, payloads and backups in each encoding that editors save."""

import codecs
import json
from pathlib import Path

import pytest
import yaml

from advisor.actions.check import run_lint
from advisor.actions.load_options import LoadOptions
from advisor.common.errors import InputError
from advisor.common.formatting import MIB
from advisor.common.toml import read_toml
from advisor.execution.backup import BackupFile
from advisor.procedures import ssh
from advisor.sources.deployment.paths import scan_paths
from advisor.sources.discovery.files import discover_deployments
from advisor.sources.workflows.files import read_files
from tests.deployments.build import (
    IMAGE,
    check_paths,
    make_workload,
    write_compose,
    write_file,
    write_manifests,
)
from tests.procedures.samples import generate_key

UTF_16 = ["utf-16", "utf-16-le", "utf-16-be"]
OTHER_ENCODINGS = ["cp1252", *UTF_16]
NODE = {"name": "Réception", "type": "n8n-nodes-base.noOp", "parameters": {"note": "é"}}
WORKFLOW = {"name": "Orders", "nodes": [NODE], "connections": {}}
FILE_NAMES = [
    *("compose.yaml", ".env", "main.env", "Dockerfile", "nginx.conf", "Caddyfile", "redis.conf"),
    *("cluster/kustomization.yaml", "cluster/n8n.yaml", "cluster/settings", "flows/orders.json"),
]


def write_project():
    """Each file of `FILE_NAMES` has its first non-ASCII character on line 2."""
    write_compose(
        file="project/compose.yaml",
        main={"env_file": "main.env", "N8N_HOST": "${HOST_NAME}"},
        worker={"build": "."},
        redis={"command": "redis-server /redis.conf", "volumes": ["./redis.conf:/redis.conf"]},
        nginx={"image": "nginx", "volumes": ["./nginx.conf:/etc/nginx/conf.d/default.conf"]},
        caddy={"image": "caddy", "volumes": ["./Caddyfile:/etc/caddy/Caddyfile"]},
    )
    main = make_workload("main", envFrom=[{"configMapRef": {"name": "settings"}}])
    write_manifests(main, file="project/cluster/n8n.yaml")
    generator = {"name": "settings", "envs": ["settings"]}
    texts = {
        ".env": "HOST_NAME=flows.example.com\n",
        "main.env": "N8N_CONCURRENCY_PRODUCTION_LIMIT=7\n",
        "Dockerfile": f"FROM {IMAGE}\n",
        "nginx.conf": "server {\n location / { proxy_pass http://main:5678; }\n}\n",
        "Caddyfile": ":80 {\n reverse_proxy main:5678\n}\n",
        "redis.conf": "maxmemory-policy allkeys-lru\n",
        "cluster/settings": "DB_POSTGRESDB_POOL_SIZE=9\n",
        "cluster/kustomization.yaml": yaml.safe_dump(
            {"resources": ["n8n.yaml"], "configMapGenerator": [generator]}
        ),
    }
    for name in FILE_NAMES[:-1]:
        path = Path("project", name)
        write_file(path, "# One\n# Révision\n" + (texts.get(name) or path.read_text()))
    write_file("project/flows/orders.json", " \n" + json.dumps(WORKFLOW, ensure_ascii=False))


def format_encoding_error(file, encoding):
    return f"{file}:{2 if encoding == 'cp1252' else 1}: not UTF-8 text; save it as UTF-8"


@pytest.mark.parametrize("encoding", OTHER_ENCODINGS)
@pytest.mark.parametrize("name", FILE_NAMES)
def test_another_encoding_is_refused_once_with_file_and_line(name, encoding):
    write_project()
    path = Path("project", name)
    path.write_text(path.read_text().replace("# Révision", "Révision"), encoding)
    write_compose(file="other/compose.yaml")
    result = check_paths("project", "other")
    assert result.refused == [format_encoding_error(path, encoding)]
    assert "other/compose.yaml" in result.files


@pytest.mark.parametrize("name", FILE_NAMES[:-1])
def test_windows_1252_in_a_comment_changes_nothing(name):
    write_project()
    expected, path = check_paths("project"), Path("project", name)
    path.write_text(path.read_text(), "cp1252")
    assert check_paths("project") == expected


@pytest.mark.parametrize("name", FILE_NAMES)
def test_a_byte_order_mark_and_crlf_change_nothing(name):
    write_project()
    expected = check_paths("project")
    assert (len(expected.deployments), expected.workflows, expected.refused) == (2, 1, [])
    path = Path("project", name)
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    result = check_paths("project")
    assert (result.deployments, result.findings) == (expected.deployments, expected.findings)
    assert (result.workflows, result.refused) == (1, [])


@pytest.mark.parametrize("encoding", OTHER_ENCODINGS)
def test_unrelated_files_in_a_directory_are_ignored(encoding):
    write_compose()
    Path("locales").mkdir()
    for name, text in (("fr.yaml", "a: é"), ("fr.json", '{"a": "é"}'), ("fr.env", "A=é")):
        Path("locales", name).write_text(text, encoding)
    assert check_paths().refused == []


@pytest.mark.parametrize("encoding", OTHER_ENCODINGS)
@pytest.mark.parametrize("text", [json.dumps([WORKFLOW] * 2, ensure_ascii=False), "n8n: é"])
def test_standard_input_is_refused_like_a_file(text, encoding):
    with pytest.raises(InputError, match=format_encoding_error("<stdin>", encoding)):
        run_lint([], f" \n{text}".encode(encoding), None)


def test_a_large_workflow_is_validated_to_its_end():
    text = json.dumps(WORKFLOW | {"description": "€" * MIB, "last": "?"}, ensure_ascii=False)
    assert len(read_files([], text.encode()).workflows) == 1
    content = text.encode().replace(b'"?"', b'\n"\xe9"')
    assert read_files([], content).invalid == [format_encoding_error("<stdin>", "cp1252")]


@pytest.mark.parametrize("encoding", OTHER_ENCODINGS)
def test_a_mounted_or_generated_secret_is_unknown_with_the_encoding_as_cause(encoding):
    key = "N8N_ENCRYPTION_KEY"
    write_compose(main={key: None, f"{key}_FILE": "/key", "volumes": ["./key:/key"]})
    main = make_workload("main", settings={}, envFrom=[{"secretRef": {"name": "keys"}}])
    write_manifests(main, file="cluster/n8n.yaml")
    generator = {"name": "keys", "files": [f"{key}=../key"]}
    kustomization = {"resources": ["n8n.yaml"], "secretGenerator": [generator]}
    write_file("cluster/kustomization.yaml", yaml.safe_dump(kustomization))
    Path("key").write_text(" \nclé", encoding)
    causes = [
        source.containers[0].get_variable(key).unresolved
        for source in discover_deployments(scan_paths(".")).sources
    ]
    assert causes == [format_encoding_error("key", encoding)] * 2


@pytest.mark.parametrize(
    ("encoding", "newline", "cause"),
    [
        *((encoding, "\n", "not UTF-8") for encoding in UTF_16),
        ("utf-8-sig", "\n", "byte order mark"),
        ("utf-8", "\r\n", "CRLF"),
    ],
)
def test_a_key_that_openssh_cannot_read_is_refused_with_the_cause(encoding, newline, cause):
    key = generate_key("operator")
    key.write_text(key.read_text(), encoding, newline=newline)
    with pytest.raises(InputError, match=f"operator:1: .*{cause}"):
        ssh.sign_message(b"message", key, can_prompt=False)


@pytest.mark.parametrize(
    ("text", "cause"), [("a =\xa01\n", "a no-break space"), ("a = 1\rb = 2\r", "a line ends in CR")]
)
def test_an_invisible_character_in_toml_is_named(text, cause):
    Path("a.toml").write_bytes(text.encode())
    with pytest.raises(InputError, match=f"a.toml:1: not valid TOML: {cause}"):
        read_toml(Path("a.toml"))


def read_body(content, *headers):
    Path("body").write_bytes(content)
    request = LoadOptions(path="orders", body=Path("body"), header=list(headers))
    return request.build_webhook("orders", "webhook").body


@pytest.mark.parametrize("encoding", OTHER_ENCODINGS)
def test_a_json_payload_is_utf_8_and_any_other_is_sent_unchanged(encoding):
    text = '{\n"name": "é"}'
    assert read_body(codecs.BOM_UTF8 + text.encode()) == text.encode()
    content = text.encode(encoding)
    with pytest.raises(InputError, match=format_encoding_error("body", encoding)):
        read_body(content)
    assert read_body(content, "Content-Type: application/octet-stream") == content


@pytest.mark.parametrize("encoding", UTF_16)
def test_a_backup_in_utf_16_is_refused(encoding):
    Path("dump.sql").write_text("--\n-- PostgreSQL database dump\n", encoding)
    with pytest.raises(InputError, match=r"dump\.sql.*(is UTF-16|not UTF-8).*pg_dump --file"):
        BackupFile(Path("dump.sql"))
