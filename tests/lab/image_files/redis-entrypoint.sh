#!/bin/sh
# Options or a configuration file imply redis-server, which runs as the user redis.
set -e

case $1 in -* | *.conf) set -- redis-server "$@" ;; esac
if [ "$1" = redis-server ] && [ "$(id -u)" = 0 ]; then
	chown -R redis .
	set -- /usr/bin/setpriv --reuid redis --regid redis --clear-groups "$@"
fi
umask 077
exec "$@"
