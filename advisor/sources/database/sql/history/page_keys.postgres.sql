SELECT DISTINCT "workflowId", hashtextextended("workflowId", %(seed)s) & 4294967295
FROM {execution_entity}
WHERE id > %(low)s AND id <= %(high)s
