-- octet_length reads a long value's size from its header, and leaves the value on disk.
SELECT "executionId", octet_length(data)
FROM {execution_data}
WHERE "executionId" = ANY(ARRAY(SELECT json_array_elements_text(%(ids)s)::bigint))
