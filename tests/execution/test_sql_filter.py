"""Which statements of an SQL script reach psql."""

import contextlib
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.common.errors import InputError
from advisor.execution.sql_filter import ScriptFilter, TruncatedDumpError


def filter_text(text):
    return b"".join(ScriptFilter(io.BytesIO(text.encode()), "dump.sql")).decode()


@pytest.mark.parametrize(
    "statement",
    [
        "\\connect other",
        "\\c other",
        "  \\connect -reuse-previous=on other",
        "SET a = 1 \\c other",
        "\\! dropdb other",
        "\\i other.sql",
        "\\restrict key \\c other",
        "create\n  database other;",
        "SET a = 1; Drop /* quietly */ DataBase other;",
        "ALTER DATABASE other OWNER TO n8n;",
        "CREATE ROLE n8n;",
        "ALTER SYSTEM SET fsync = off;",
        "CREATE SUBSCRIPTION s CONNECTION 'dbname=other' PUBLICATION p;",
        "CREATE FOREIGN TABLE t () SERVER other;",
        "CREATE EXTENSION IF NOT EXISTS dblink WITH SCHEMA public;",
        'CREATE EXTENSION IF NOT EXISTS "dblink";',
        "SELECT dblink_exec('dbname=other', 'DROP TABLE t');",
        "DO $$ BEGIN END $$;",
        "COPY t TO PROGRAM 'dropdb other';",
        "COPY t FROM stdin; \\c other",
        "COPY t FROM stdin;\n1\n\\.\r\n\\c other",
        "SET standard_conforming_strings = off;",
        "SET client_encoding = 'SJIS';",
        "INSERT INTO t VALUES ('\\'); DROP DATABASE other; --');",
        "INSERT INTO t$a$ VALUES (1); DROP DATABASE other; $a$;",
    ],
)
def test_whatever_leaves_the_database_is_refused(statement):
    with pytest.raises(InputError, match=r"^dump\.sql:[2-5]: "):
        filter_text(f"SET x = 1;\n{statement}\n")


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t VALUES ('a''\n\\connect x\n; DROP DATABASE x;');",
        "INSERT INTO t VALUES (E'\\'; DROP DATABASE x;\n');",
        'CREATE TABLE "a;\n\\c x" ();',
        "CREATE FUNCTION f() AS $_$ $$; DROP DATABASE x;\n$_$;",
        "-- DROP DATABASE x;\n/* /* */ \\c x; */ SET a = 1;",
        "COPY t (a) FROM stdin;\n\\N\nDROP DATABASE x; '\n\\.\nSET a = 1;",
        'CREATE TABLE public."user" (role text);',
        "ALTER TABLE t ADD CONSTRAINT c CHECK (a = 'OWNER TO');",
        "SELECT pg_catalog.setval('s', 1, true);",
    ],
)
def test_data_that_only_reads_like_it_passes_unchanged(statement):
    assert filter_text(statement + "\n") == statement


def test_omitted_statements_keep_the_line_numbers():
    text = "\\restrict k\nALTER TABLE t\n OWNER TO x;\nGRANT ALL ON t TO y;\nCOMMIT;\nSET a = 1;\n"

    assert filter_text(text) == "\n" * 5 + "SET a = 1;"


@pytest.mark.parametrize("text", ["SET a", "SET a = 'b;", "/*", "COPY t FROM stdin;\n1\n"])
def test_an_unterminated_script_is_truncated(text):
    with pytest.raises(TruncatedDumpError):
        filter_text(text)


FRAGMENTS = [
    *"';\"\n\\ Ee.\0é",
    "$$",
    "$a$",
    "--",
    "/*",
    "*/",
    "\r\n",
    "SET ",
    "COPY t FROM stdin;\n",
]


@given(st.lists(st.sampled_from([*FRAGMENTS, "DROP ", "DATABASE ", "\\restrict k"])).map("".join))
def test_any_text_is_passed_or_refused_and_what_passes_passes_again(text):
    with contextlib.suppress(InputError, TruncatedDumpError):
        output = filter_text(text)
        try:
            assert filter_text(output).strip() == output.strip()
        except (InputError, TruncatedDumpError) as error:
            pytest.fail(f"{output!r}: {error!r}")
