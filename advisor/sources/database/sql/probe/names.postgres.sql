SELECT id, name FROM {workflow_entity} WHERE id = ANY (ARRAY(SELECT json_array_elements_text(%(ids)s)))
