"""Rules about workflows, by the impact that they find."""
