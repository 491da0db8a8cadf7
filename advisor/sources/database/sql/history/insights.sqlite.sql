-- Runs by hours since 1970. Types 2 and 3 count successes and failures.
SELECT strftime('%%s', at) / 3600 AS hour, sum(value)
FROM (
    SELECT "timestamp" AS at, value FROM {insights_raw} WHERE type IN (2, 3)
    UNION ALL
    SELECT "periodStart", value FROM {insights_by_period} WHERE type IN (2, 3)
)
WHERE at >= datetime(%(since)s / 1000, 'unixepoch') AND hour IS NOT NULL
GROUP BY 1
