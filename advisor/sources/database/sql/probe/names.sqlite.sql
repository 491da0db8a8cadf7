SELECT id, name FROM {workflow_entity} WHERE id IN (SELECT value FROM json_each(%(ids)s))
