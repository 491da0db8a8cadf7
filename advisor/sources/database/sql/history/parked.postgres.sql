-- The data of the runs that stopped at these times. Pages carry no ids, and "stoppedAt" is indexed.
SELECT e."workflowId", d.data
FROM {execution_entity} e JOIN {execution_data} d ON d."executionId" = e.id
WHERE e."stoppedAt" = ANY(ARRAY(SELECT (json_array_elements_text(%(stops)s) || 'Z')::timestamptz))
    AND e."deletedAt" IS NULL
    AND octet_length(d.data) <= %(largest)s
