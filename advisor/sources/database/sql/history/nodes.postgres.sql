SELECT id, nodes::text
FROM {workflow_entity}
WHERE id IN (SELECT json_array_elements_text(%(ids)s::json))
