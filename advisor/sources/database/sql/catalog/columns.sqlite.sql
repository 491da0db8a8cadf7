SELECT NULL, t.name, c.name, 1
FROM sqlite_master t, pragma_table_info(t.name) c
WHERE t.type = 'table' AND t.sql NOT LIKE 'CREATE VIRTUAL%%'
