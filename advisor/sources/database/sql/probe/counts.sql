-- No index starts with the status, so only the newest rows are read.
SELECT status, mode, deleted, count(*), min(id), max(id)
FROM (
    SELECT id, status, mode, "deletedAt" IS NOT NULL AS deleted
    FROM {execution_entity} ORDER BY id DESC LIMIT %(window)s
) recent
GROUP BY status, mode, deleted
