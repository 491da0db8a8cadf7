-- Every column in the schemas that hold an executions table. pg_catalog shows them to any role.
SELECT n.nspname, c.relname, a.attname,
       has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, a.attnum, 'SELECT')
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind IN ('r', 'p')
  AND n.oid IN (SELECT relnamespace FROM pg_class WHERE relname LIKE '%%execution\_entity')
