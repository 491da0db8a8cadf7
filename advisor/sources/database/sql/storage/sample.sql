-- One id of every stride, at a varying offset, to avoid aliasing with a schedule's period.
WITH RECURSIVE steps(n) AS (
    SELECT CAST(0 AS bigint) UNION ALL SELECT n + 1 FROM steps WHERE n + 1 < %(steps)s
)
SELECT id, "stoppedAt", "deletedAt" IS NOT NULL, status IN ('new', 'running', 'waiting')
FROM {execution_entity}
WHERE id IN (SELECT %(low)s + n * %(stride)s + n * n * 7919 %% 104729 %% %(stride)s FROM steps)
    AND id < %(high)s
