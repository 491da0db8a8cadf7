SELECT id::text, name, "updatedAt",
       sha256(convert_to(concat(name, nodes::text, connections::text), 'UTF8'))
FROM {workflow_entity}
