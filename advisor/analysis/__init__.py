"""Pure functions of facts: no I/O and no clock."""
