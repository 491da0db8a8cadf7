#!/bin/sh
# Alpine's BusyBox has this applet, and Debian's does not.
exec awk 'BEGIN {
	if (ARGC == 1) for (name in ENVIRON) print name "=" ENVIRON[name]
	for (i = 1; i < ARGC; i++) if (ARGV[i] in ENVIRON) print ENVIRON[ARGV[i]]; else status = 1
	exit status
}' "$@"
