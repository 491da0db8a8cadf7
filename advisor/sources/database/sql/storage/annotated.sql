SELECT "executionId" FROM {execution_annotations} ORDER BY 1 LIMIT %(newest)s
