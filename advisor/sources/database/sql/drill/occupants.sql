-- The objects that users created in this database. Managed services preinstall extensions.
WITH things (catalog, id, schema, label) AS (
    SELECT 'pg_class'::regclass, oid, relnamespace, 'the table ' || relname
    FROM pg_class WHERE relkind IN ('r', 'p', 'f')
    UNION ALL SELECT 'pg_class'::regclass, oid, relnamespace, 'the view or sequence ' || relname
    FROM pg_class WHERE relkind IN ('v', 'm', 'S', 'c')
    UNION ALL SELECT 'pg_proc'::regclass, oid, pronamespace, 'the function ' || proname FROM pg_proc
    UNION ALL SELECT 'pg_type'::regclass, oid, typnamespace, 'the type ' || typname
    FROM pg_type WHERE typtype IN ('d', 'e', 'r')
), own (label) AS (
    SELECT label FROM things JOIN pg_namespace n ON n.oid = schema
    WHERE nspname !~ '^(pg_|information_schema$)' AND NOT EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, id, 'e')
    )
    UNION ALL (SELECT 'a large object' FROM pg_largeobject_metadata LIMIT 1)
)
SELECT current_database(), count(*), min(label) FROM own
