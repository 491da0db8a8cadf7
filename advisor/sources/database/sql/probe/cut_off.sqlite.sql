-- Of the newest rows: those that crashed or failed unstarted. With no queue, nothing stalls.
SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt"
FROM (
    SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt", "deletedAt"
    FROM {execution_entity} ORDER BY id DESC LIMIT %(window)s
) newest
WHERE "deletedAt" IS NULL AND mode <> 'integrated'
    AND (status = 'crashed' OR status = 'error' AND "startedAt" IS NULL)
ORDER BY id DESC LIMIT %(finished)s
