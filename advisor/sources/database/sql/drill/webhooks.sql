SELECT "webhookPath", "webhookId", method, "workflowId", name
FROM {webhook_entity} JOIN {workflow_entity} ON id = "workflowId"
