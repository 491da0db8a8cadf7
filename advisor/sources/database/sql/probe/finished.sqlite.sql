-- The plus keeps SQLite off the index on "deletedAt", with which it would sort the whole table.
SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt"
FROM {execution_entity}
WHERE "stoppedAt" IS NOT NULL AND +"deletedAt" IS NULL
ORDER BY "stoppedAt" DESC LIMIT %(finished)s
