SELECT id, hashtextextended(id, %(seed)s) & 4294967295 FROM {workflow_entity}
