SELECT max(id), CAST((julianday('now') - 2440587.5) * 864e5 AS INT) FROM {execution_entity}
