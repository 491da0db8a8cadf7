SELECT "createdAt" FROM {execution_entity} WHERE id > %(after)s ORDER BY id LIMIT 1
