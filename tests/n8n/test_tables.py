"""The tables that tests make without n8n must be n8n's."""

import pytest

from tests.lab.tables import create_tables

pytestmark = pytest.mark.n8n

COLUMNS = """
SELECT table_name, column_name, replace(replace(udt_name, 'bpchar', 'varchar'), 'int8', 'int4')
FROM information_schema.columns WHERE table_schema = 'public'
"""


def test_every_column_is_in_the_real_database(lab, database):
    create_tables(database, lab.installation.version)

    assert set(database.execute(COLUMNS)) - set(lab.database.execute(COLUMNS)) == set()
