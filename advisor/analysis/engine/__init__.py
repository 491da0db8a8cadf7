"""The rule engine: the types and the registry that all rule families share."""
