SELECT count(id) FROM {workflow_entity}
