"""The rules, by what they evaluate: deployments, workflows, causes and named checks."""
