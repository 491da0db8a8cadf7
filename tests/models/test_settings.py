import pytest

from advisor.models.settings import get_default, get_kind, is_supported, load_specs, parse_value

V1, V2 = (1, 123, 81), (2, 41, 1)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("N8N_METRICS", "TRUE", True),
        ("N8N_METRICS", "0", False),
        ("N8N_METRICS", "yes", None),
        ("N8N_METRICS", '"true"', None),
        ("N8N_PORT", " 80 ", 80),
        ("N8N_PORT", '"80"', None),
        ("N8N_PORT", "1_000", None),
        ("N8N_PORT", "1e999", None),
        ("N8N_WEBHOOK_RESPONSE_RELAY_SIZE_MAX", '"16"', 16),
        ("EXECUTIONS_MODE", "'queue'", "queue"),
        ("EXECUTIONS_MODE", "Queue", None),
        ("DB_TYPE", "postgres", None),
        ("DB_POSTGRESDB_HOST", '"db"', "db"),
        ("OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS", "1", None),
        ("OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS", '"true"', None),
    ],
)
def test_values_are_parsed_as_n8n_does(name, text, value):
    assert parse_value(name, text, V2) == value


def test_versions_differ():
    assert parse_value("DB_TYPE", "mysqldb", V1) == "mysqldb"
    assert parse_value("DB_TYPE", "mysqldb", V2) is None
    assert get_default("N8N_DEFAULT_BINARY_DATA_MODE", V1) == "default"
    assert [is_supported("QUEUE_WORKER_MAX_STALLED_COUNT", version) for version in (V1, V2)] == [
        True,
        False,
    ]
    assert [is_supported("N8N_WEBHOOK_URL", version) for version in (V1, V2, None)] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("version", [V1, V2])
def test_every_default_is_a_value_of_its_kind(version):
    for name, spec in load_specs().items():
        if spec.default and get_kind(name, version) != "text":
            assert get_default(name, version) != "", name
