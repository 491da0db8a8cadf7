-- Before published versions, an active workflow ran as it was last saved.
SELECT id, name, false, active, CAST(settings AS text), CAST(nodes AS text),
    CAST(connections AS text)
FROM {workflow_entity}
WHERE id > %(after)s ORDER BY id LIMIT %(page)s
