from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.common.errors import InputError
from advisor.sources.urls import parse_endpoint, parse_postgres_url, parse_redis_url
from advisor.sources.variables import Variables


@pytest.mark.parametrize("password", ["p@ss", "a#b", "$HOME", "100%", "a/b?c", "x:y@z#%41", "pä ß"])
def test_a_password_works_escaped_or_not(password):
    for encoded in (password, quote(password, safe="")):
        redis = parse_redis_url(f"redis://ops:{encoded}@cache:7000/2")
        postgres = parse_postgres_url(f"postgres://n8n:{encoded}@db/n8n?sslmode=require")
        assert (redis.password, str(redis.address)) == (password, "cache:7000/2")
        assert (postgres.parameters["password"], str(postgres.address)) == (password, "db:5432/n8n")
        assert password not in repr((redis, postgres))


def test_options():
    redis = parse_redis_url(" REDISS://[::1]?prefix=acme&db=4&ssl_cert_reqs=none\n")
    assert (str(redis.address), redis.address.prefix) == ("[::1]:6379/4", "acme")
    assert (redis.address.tls, redis.verify) == (True, False)
    postgres = parse_postgres_url("postgresql://db/n8n?schema=Team&table_prefix=")
    assert (postgres.schema, postgres.table_prefix) == ("Team", "")


PAGES = [
    *("", "/", "/healthz", "/healthz/readiness", "/metrics", "/home/workflows", "/#/home"),
    *("/workflow/Ab3dE5fG7hI9jK1l", "/workflow/new?projectId=a1", "/workflow/7/executions/41"),
    *("/workflow/Ab3d/history/", "/workflow/Ab3d/9f1c2e", "/workflows/templates/12"),
    *("/projects/Zx81/workflows", "/projects/Zx81/folders/Qq2/workflows", "/shared/credentials"),
    *("/home/credentials/Ab3d", "/settings/workers", "/insights/total", "/templates/12/setup"),
    *("/signin?redirect=%252Fhome", "/setup", "/webhook/orders", "/form-test/a", "/api/v1"),
]


@pytest.mark.parametrize("base_path", ["", "/n8n", "/home/n8n"])
def test_a_pasted_n8n_url(base_path):
    base_url = f"https://example.com{base_path}"
    assert {parse_endpoint("main", base_url + page).url for page in PAGES} == {base_url}


@pytest.mark.parametrize("base_path", ["/workflow", "/workflows", "/projects/n8n"])
def test_a_base_path_that_is_named_like_a_page(base_path):
    base_url = f"https://example.com{base_path}"
    pages = ("", "/", "/healthz", "/home/workflows", "/workflow/Ab3d")
    assert {parse_endpoint("main", base_url + page).url for page in pages} == {base_url}


@pytest.mark.parametrize(
    ("parse", "url", "expected"),
    [
        (parse_redis_url, "localhost:6379", "must start with redis://"),
        (parse_redis_url, "redis://:hunter2@host:abc", "host or port is not valid"),
        (parse_redis_url, "redis://:hunter2@host:70000", "host or port is not valid"),
        (parse_redis_url, "redis://:hunter2@host/-1", "db is not a number"),
        (parse_redis_url, "redis://:hunter2@", "names no host"),
        (parse_redis_url, "redis://:hunter2", "host or port is not valid"),
        (parse_redis_url, "redis://host?pasword=hunter2", "an option that is none of"),
        (parse_postgres_url, "mysql://root:hunter2@host", "must start with postgres://"),
        (parse_postgres_url, "postgres://u:hunter2@::1/n8n", "[brackets]"),
    ],
)
def test_a_wrong_url_gets_one_line_without_its_password(parse, url, expected):
    with pytest.raises(InputError) as error:
        parse(url)
    assert expected in str(error.value)
    assert "hunter2" not in str(error.value)


@given(st.text("ab1:/@?#%[]=&. \\é", max_size=30))
def test_any_text_is_read_or_refused(text):
    for parse in (
        lambda: parse_redis_url(f"redis://{text}").address,
        lambda: parse_postgres_url(f"postgres://{text}").address,
        lambda: parse_endpoint("main", f"http://{text}").url,
    ):
        with suppress(InputError):
            assert str(parse())


@pytest.mark.parametrize(
    ("url", "pguser", "expected"),
    [
        ("postgres://db/n8n", "", "postgres"),
        ("postgres://db/n8n", "ops", "ops"),
        ("postgres://advisor@db/n8n", "", "advisor"),
    ],
)
def test_the_password_of_n8n_goes_with_its_default_user(monkeypatch, url, pguser, expected):
    monkeypatch.setenv("PGUSER", pguser)
    variables = Variables({"DB_POSTGRESDB_PASSWORD": "secret"})
    assert variables.complete_postgres(parse_postgres_url(url)).address.user == expected
