SELECT e.id, extract(epoch FROM e."createdAt")::float8, extract(epoch FROM e."startedAt")::float8,
    extract(epoch FROM e."stoppedAt")::float8, d.data,
    CASE WHEN e."workflowId" IN (SELECT json_array_elements_text(%(merging)s))
        THEN d."workflowData"::text END
FROM {execution_entity} e JOIN {execution_data} d ON d."executionId" = e.id
WHERE e.id = ANY(ARRAY(SELECT json_array_elements_text(%(ids)s)::bigint))
