SELECT total(length(CAST(data AS blob)) + length(CAST("workflowData" AS blob))) FROM {execution_data}
