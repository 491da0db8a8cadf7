-- Runs by hours since 1970. Types 2 and 3 count successes and failures.
SELECT floor(date_part('epoch', at) / 3600)::int, sum(runs)::bigint
FROM (
    SELECT "timestamp" AS at, sum(value) AS runs FROM {insights_raw}
    WHERE type IN (2, 3) AND "timestamp" >= to_timestamp(%(since)s / 1000)
    GROUP BY 1
    UNION ALL
    SELECT "periodStart", sum(value) FROM {insights_by_period}
    WHERE type IN (2, 3) AND "periodStart" >= to_timestamp(%(since)s / 1000)
    GROUP BY 1
) AS counted
GROUP BY 1
