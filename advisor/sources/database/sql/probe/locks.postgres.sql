-- Sessions of this database that wait for a lock, are waited for, or have locked n8n's
-- executions table against writes. No query text is read: it can hold secrets.
WITH locks AS (
    SELECT pid, locktype, relation, mode, granted,
           CASE WHEN NOT granted THEN (to_json(l) ->> 'waitstart')::timestamptz END AS since -- 14+
    FROM pg_locks l
    WHERE pid IN (SELECT pid FROM pg_stat_activity WHERE datname = current_database())
), waiting AS (
    SELECT pid, since, pg_blocking_pids(pid) AS blocked_by
    FROM (
        SELECT pid, min(since) AS since FROM locks
        WHERE NOT granted GROUP BY pid ORDER BY 2 LIMIT 200
    ) longest
), exclusive AS (
    SELECT l.pid FROM locks l
    JOIN pg_class c ON c.oid = l.relation
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE l.granted AND l.locktype = 'relation' AND n.nspname = %(schema)s AND c.relname = %(table)s
      AND l.mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
)
SELECT json_build_object(
    'pid', a.pid, 'role', a.usename, 'application', coalesce(a.application_name, ''),
    'client', host(a.client_addr), 'state', a.state,
    'transaction_s', extract(epoch FROM clock_timestamp() - a.xact_start),
    'exclusive', a.pid IN (SELECT pid FROM exclusive),
    'blocked_by', coalesce(w.blocked_by, ARRAY[]::int[]),
    'wait_s', extract(epoch FROM clock_timestamp() - w.since),
    'tables', ARRAY(
        SELECT c.relname FROM locks l JOIN pg_class c ON c.oid = l.relation
        WHERE l.pid = a.pid AND (NOT l.granted OR l.locktype = 'tuple')
    )
)
FROM pg_stat_activity a
LEFT JOIN waiting w ON w.pid = a.pid
WHERE w.pid IS NOT NULL
   OR a.pid IN (SELECT unnest(blocked_by) FROM waiting UNION SELECT pid FROM exclusive)
