SELECT max(id), (extract(epoch FROM now()) * 1000)::bigint FROM {execution_entity}
