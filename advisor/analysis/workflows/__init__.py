"""Graph analysis of workflows, and the runner of the workflow rules."""
