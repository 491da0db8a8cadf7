-- Only a boolean leaves the database. n8n replaces a stalled run's data with little but the error.
SELECT "executionId", substr(data, 1, 4000) LIKE '%%failed to be processed too many times%%'
FROM {execution_data}
WHERE "executionId" = ANY (ARRAY(SELECT json_array_elements_text(%(ids)s)::bigint))
