-- The encrypted data never leaves the server.
SELECT id::text, name, "updatedAt", sha256(convert_to(concat(type, data), 'UTF8'))
FROM {credentials_entity}
