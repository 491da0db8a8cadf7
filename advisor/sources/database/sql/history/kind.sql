-- A row's index in MODES in the low four bits, and its RowState in the high four.
CASE mode
    WHEN 'webhook' THEN 0 WHEN 'trigger' THEN 1 WHEN 'integrated' THEN 7 WHEN 'manual' THEN 6
    WHEN 'chat' THEN 2 WHEN 'error' THEN 3 WHEN 'retry' THEN 4 WHEN 'evaluation' THEN 5
    ELSE 15
END + CASE
    WHEN "deletedAt" IS NOT NULL THEN 96
    WHEN "waitTill" IS NOT NULL THEN 48
    ELSE CASE status
        WHEN 'success' THEN 0 WHEN 'error' THEN 16 WHEN 'crashed' THEN 32
        WHEN 'waiting' THEN 48 WHEN 'running' THEN 64 WHEN 'new' THEN 80
        ELSE 0
    END
END
