SELECT "executionId", length(CAST(data AS blob))
FROM {execution_data}
WHERE "executionId" IN (SELECT value FROM json_each(%(ids)s))
