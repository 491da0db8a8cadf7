SELECT e.id, (julianday(e."createdAt") - 2440587.5) * 86400,
    (julianday(e."startedAt") - 2440587.5) * 86400, (julianday(e."stoppedAt") - 2440587.5) * 86400,
    d.data,
    CASE WHEN e."workflowId" IN (SELECT value FROM json_each(%(merging)s)) THEN d."workflowData" END
FROM {execution_entity} e JOIN {execution_data} d ON d."executionId" = e.id
WHERE e.id IN (SELECT value FROM json_each(%(ids)s))
