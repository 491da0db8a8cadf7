SELECT id, "workflowId", status <> 'success'
FROM {execution_entity}
WHERE "deletedAt" IS NULL AND status IN ('success', 'error', 'crashed')
    AND mode NOT IN ('manual', 'evaluation')
ORDER BY id DESC LIMIT %(limit)s
