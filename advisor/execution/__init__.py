"""The only code with side effects on servers: the load drill and the restore drill."""
