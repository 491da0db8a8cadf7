-- Only a boolean leaves the database. An execution that never started has little data.
SELECT "executionId", substr(data, 1, 100000) LIKE '%%failed to find data for execution%%'
FROM {execution_data}
WHERE "executionId" IN (
    SELECT id FROM {execution_entity}
    WHERE id >= %(first)s AND id <= %(last)s AND status = 'error' AND "startedAt" IS NULL
    ORDER BY id DESC LIMIT 20
)
