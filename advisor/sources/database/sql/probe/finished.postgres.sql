-- The two conditions are those of n8n's partial index on "stoppedAt".
SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt"
FROM {execution_entity}
WHERE "stoppedAt" IS NOT NULL AND "deletedAt" IS NULL
ORDER BY "stoppedAt" DESC LIMIT %(finished)s
