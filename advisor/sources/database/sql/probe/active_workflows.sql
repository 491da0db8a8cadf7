SELECT count(*) FROM {workflow_entity} WHERE active
