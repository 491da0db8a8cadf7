SELECT "executionId" FROM {execution_annotations}
