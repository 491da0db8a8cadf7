-- One range of ids, as a list for each column. Times are milliseconds since 1970.
SELECT
    (SELECT max(id) FROM {execution_entity} WHERE id <= %(low)s),
    CAST(max("jsonSizeBytes") AS INT),
    CAST(max("binaryDataSizeBytes") AS INT),
    group_concat(ifnull(CAST((julianday("createdAt") - 2440587.5) * 864e5 + 0.5 AS INT), -1)),
    group_concat(ifnull(CAST((julianday("startedAt") - 2440587.5) * 864e5 + 0.5 AS INT), -1)),
    group_concat(ifnull(CAST((julianday("stoppedAt") - 2440587.5) * 864e5 + 0.5 AS INT), -1)),
    group_concat(ifnull(min("jsonSizeBytes" + "binaryDataSizeBytes", 1073741823), 0)),
    group_concat(/*kind*/),
    json_group_array(CAST(ifnull("workflowId", '') AS TEXT))
FROM {execution_entity}
WHERE id > %(low)s AND id <= %(high)s
