-- The first runs to end within the window, of those that pruning may delete.
SELECT id, (extract(epoch FROM "createdAt") * 1000)::bigint
FROM {execution_entity}
WHERE "stoppedAt" >= to_timestamp(%(since)s / 1000)
    AND "deletedAt" IS NULL
    AND status NOT IN ('new', 'running', 'waiting')
ORDER BY "stoppedAt"
LIMIT %(limit)s
