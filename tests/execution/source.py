"""A small n8n database to back up. Its data resembles statements that the SQL filter refuses."""

from datetime import UTC, datetime, timedelta

from tests.lab.tables import create_tables

LAST_WEEK = datetime.now(UTC) - timedelta(days=7)
CIPHER = "U2FsdGVkX1-marker-of-a-credential"
SQL_LIKE_TEXT = "it's;\n\\connect other\n\\.\nDROP DATABASE n8n;\n$$ -- /* é 订单"


def make_workflow_row(key, changed=LAST_WEEK):
    nodes = [{"parameters": {"query": SQL_LIKE_TEXT}}]
    return {"id": key, "name": f"Flow {key}", "nodes": nodes, "updatedAt": changed}


def make_execution_row(created):
    return {"status": "success", "workflowId": "a", "createdAt": created}


def fill_source(database, **options):
    tables = create_tables(database, **options)
    tables.insert("workflow_entity", *map(make_workflow_row, "abc"))
    version = {"versionId": "v1", "workflowId": "a", "nodes": [], "connections": {}}
    tables.insert("workflow_history", version)
    credential = {"id": "k", "name": "Shop", "type": "http", "data": CIPHER, "updatedAt": LAST_WEEK}
    tables.insert("credentials_entity", credential)
    tables.insert("execution_entity", make_execution_row(LAST_WEEK))
    tables.insert("execution_data", {"executionId": 1, "data": SQL_LIKE_TEXT})
    return tables
