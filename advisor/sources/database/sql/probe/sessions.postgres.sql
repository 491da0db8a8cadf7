-- Without pg_read_all_stats the backend's type is hidden; only clients have a role and a database.
SELECT json_build_object(
    'role', a.usename, 'database', a.datname, 'application', coalesce(a.application_name, ''),
    'client', host(a.client_addr), 'state', a.state, 'superuser', coalesce(r.rolsuper, false),
    'count', count(*)
)
FROM pg_stat_activity a
LEFT JOIN pg_roles r ON r.oid = a.usesysid
WHERE a.pid <> pg_backend_pid() AND a.usename IS NOT NULL AND a.datname IS NOT NULL
  AND coalesce(a.backend_type, 'client backend') = 'client backend'
GROUP BY a.usename, a.datname, a.application_name, a.client_addr, a.state, r.rolsuper
ORDER BY count(*) DESC, a.usename
