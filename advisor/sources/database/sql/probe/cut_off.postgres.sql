-- Of the newest rows: those that crashed, failed unstarted, or failed late enough to have stalled.
SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt"
FROM (
    SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt", "deletedAt"
    FROM {execution_entity} ORDER BY id DESC LIMIT %(window)s
) newest
WHERE "deletedAt" IS NULL AND mode <> 'integrated' AND (
    status = 'crashed' OR status = 'error'
    AND ("startedAt" IS NULL OR "stoppedAt" - "startedAt" >= interval '30 seconds')
)
ORDER BY id DESC LIMIT %(finished)s
