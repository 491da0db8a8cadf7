-- Only the call index leaves the server: execution data can hold secrets.
SELECT "executionId", substring(data from %(tag)s || '(\d+)')::int
FROM {execution_data} WHERE "executionId" = ANY(%(ids)s)
