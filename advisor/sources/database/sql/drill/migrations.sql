SELECT name FROM {migrations}
