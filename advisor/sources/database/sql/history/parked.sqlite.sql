-- The data of the runs that stopped at these times. Pages carry no ids, and "stoppedAt" is indexed.
SELECT e."workflowId", d.data
FROM {execution_entity} e JOIN {execution_data} d ON d."executionId" = e.id
WHERE e."stoppedAt" IN (SELECT value FROM json_each(%(stops)s))
    AND length(d.data) <= %(largest)s
