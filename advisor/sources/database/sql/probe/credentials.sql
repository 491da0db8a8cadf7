SELECT count(id) FROM {credentials_entity}
