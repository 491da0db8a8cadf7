SELECT id, "stoppedAt", "deletedAt" IS NOT NULL, status IN ('new', 'running', 'waiting')
FROM {execution_entity}
ORDER BY id DESC
LIMIT %(newest)s
