SELECT id, "workflowId", status, date_part('epoch', "createdAt"),
       date_part('epoch', "startedAt"), date_part('epoch', "stoppedAt")
FROM {execution_entity}
WHERE id > %(after)s AND mode = 'webhook' AND "workflowId" = ANY(%(workflows)s)
  AND "deletedAt" IS NULL
