"""Named checks, which checklists and runbooks refer to by id."""
