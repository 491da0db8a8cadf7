SELECT count(*) - count("deletedAt") FROM {execution_entity} WHERE id >= %(low)s AND id < %(high)s
