-- Of the newest rows: the oldest that are queued or running, and each mode's last success.
WITH recent AS (
    SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt"
    FROM (
        SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt", "deletedAt"
        FROM {execution_entity} ORDER BY id DESC LIMIT %(window)s
    ) newest
    WHERE "deletedAt" IS NULL
)
SELECT * FROM (SELECT * FROM recent WHERE status = 'new' ORDER BY id LIMIT %(listed)s) queued
UNION ALL
SELECT * FROM (SELECT * FROM recent WHERE status = 'running' ORDER BY id LIMIT %(listed)s) running
UNION ALL
SELECT * FROM recent WHERE id IN (SELECT max(id) FROM recent WHERE status = 'success' GROUP BY mode)
