"""Executes the offered commands. As a package, its modules share one stack."""
