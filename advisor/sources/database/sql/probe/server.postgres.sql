SELECT json_build_object(
    'now', now(),
    'pid', pg_backend_pid(),
    'database', d.datname,
    'banner', version(),
    'version', current_setting('server_version'),
    'major', current_setting('server_version_num')::int / 10000,
    'lookalike', CASE
        WHEN EXISTS (SELECT FROM pg_proc WHERE proname = 'aurora_version') THEN 'Aurora'
        WHEN EXISTS (SELECT FROM pg_roles WHERE rolname = 'alloydbsuperuser') THEN 'AlloyDB'
    END,
    'started_at', pg_postmaster_start_time(),
    'read_only', pg_is_in_recovery(),
    'max_connections', current_setting('max_connections')::int,
    'reserved', current_setting('superuser_reserved_connections')::int
        + coalesce(current_setting('reserved_connections', true), '0')::int,
    'n8n_role', owner.rolname,
    'superuser', (SELECT rolname FROM pg_roles WHERE oid = 10),
    'role_limit', nullif(owner.rolconnlimit, -1),
    'database_limit', nullif(d.datconnlimit, -1)
)
FROM pg_database d
LEFT JOIN pg_roles owner ON owner.oid = (
    SELECT c.relowner FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = %(schema)s AND c.relname = %(table)s
)
WHERE d.datname = current_database()
