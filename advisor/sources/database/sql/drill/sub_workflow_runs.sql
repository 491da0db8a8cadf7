SELECT count(*) FROM {execution_entity} WHERE id > %(after)s AND mode = 'integrated'
