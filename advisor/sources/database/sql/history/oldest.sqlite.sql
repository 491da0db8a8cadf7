-- The first runs to end within the window, of those that pruning may delete.
-- The plus sign keeps SQLite off the index on "deletedAt", which nearly every row matches.
SELECT id, CAST((julianday("createdAt") - 2440587.5) * 864e5 + 0.5 AS INT)
FROM {execution_entity}
WHERE "stoppedAt" >= datetime(%(since)s / 1000, 'unixepoch')
    AND +"deletedAt" IS NULL
    AND status NOT IN ('new', 'running', 'waiting')
    AND julianday("createdAt") IS NOT NULL
ORDER BY "stoppedAt"
LIMIT %(limit)s
