-- The stored size of a value, which Postgres knows without reading it.
SELECT coalesce(sum(pg_column_size(data) + pg_column_size("workflowData")), 0) FROM {execution_data}
