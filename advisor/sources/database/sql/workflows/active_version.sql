-- Late n8n 1 has published versions, but runs the drafts of sub-workflows and error workflows.
SELECT w.id, w.name, w."isArchived", w.active OR h."versionId" IS NOT NULL, CAST(w.settings AS text),
    CAST(COALESCE(h.nodes, w.nodes) AS text), CAST(COALESCE(h.connections, w.connections) AS text)
FROM {workflow_entity} w
LEFT JOIN {workflow_history} h ON h."versionId" = w."activeVersionId"
WHERE w.id > %(after)s ORDER BY w.id LIMIT %(page)s
