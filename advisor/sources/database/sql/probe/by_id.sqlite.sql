SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt", "deletedAt"
FROM {execution_entity}
WHERE id IN (SELECT value FROM json_each(%(ids)s))
