-- One range of ids, packed into four columns of 8 bytes a row. pages.py unpacks them.
SELECT
    (SELECT max(id) FROM {execution_entity} WHERE id <= %(low)s),
    max("jsonSizeBytes"),
    max("binaryDataSizeBytes"),
    string_agg(timestamptz_send("createdAt"), NULL),
    string_agg(timestamptz_send(coalesce("startedAt", '-infinity')), NULL),
    string_agg(timestamptz_send(coalesce("stoppedAt", '-infinity')), NULL),
    string_agg(
        int8send(
            (hashtextextended("workflowId", %(seed)s) << 32)
            + (least("jsonSizeBytes" + "binaryDataSizeBytes", 1073741823) >> 6 << 8)
            + (/*kind*/)
        ),
        NULL
    )
FROM {execution_entity}
WHERE id > %(low)s AND id <= %(high)s
