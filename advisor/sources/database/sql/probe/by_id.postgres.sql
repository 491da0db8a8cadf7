SELECT id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt", "deletedAt"
FROM {execution_entity}
WHERE id = ANY (ARRAY(SELECT json_array_elements_text(%(ids)s)::bigint))
