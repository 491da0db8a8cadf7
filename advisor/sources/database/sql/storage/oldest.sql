-- The first rows that pruning may delete, unless they are annotated.
SELECT id
FROM {execution_entity}
WHERE "deletedAt" IS NULL AND "stoppedAt" IS NOT NULL
    AND status NOT IN ('new', 'running', 'waiting')
ORDER BY id
LIMIT %(oldest)s
