-- n8n 2 runs the version that workflow_published_version names, once it has a row there.
SELECT w.id, w.name, w."isArchived", h."versionId" IS NOT NULL, CAST(w.settings AS text),
    CAST(h.nodes AS text), CAST(h.connections AS text)
FROM {workflow_entity} w
LEFT JOIN {workflow_published_version} p ON p."workflowId" = w.id
LEFT JOIN {workflow_history} h
    ON h."versionId" = COALESCE(p."publishedVersionId", w."activeVersionId")
WHERE w.id > %(after)s ORDER BY w.id LIMIT %(page)s
