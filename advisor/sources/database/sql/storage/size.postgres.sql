SELECT
    pg_total_relation_size(to_regclass(%(entity)s))
        + coalesce(pg_total_relation_size(to_regclass(%(data)s)), 0)
        + coalesce(pg_total_relation_size(to_regclass(%(metadata)s)), 0),
    coalesce(pg_total_relation_size(to_regclass(%(binary)s)), 0),
    0
