"""Slots reserved for classes of work: the plan, its validation and its replay."""
