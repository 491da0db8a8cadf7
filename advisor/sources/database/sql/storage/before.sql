-- Rows older than all that pruning may delete: exempt, or deleted and not yet purged.
SELECT count(*), count(*) FILTER (WHERE "deletedAt" > "stoppedAt")
FROM {execution_entity}
WHERE id < %(low)s
