SELECT max(id) FROM {execution_entity}
