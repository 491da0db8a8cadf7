SELECT CAST(id AS text), name FROM {workflow_entity}
