#!/bin/sh
# The official build has protected mode off by default. A configuration file must come first.
server=/usr/libexec/redis-server
case ${1:-} in
-v | --version | -h | --help) exec $server "$@" ;;
'' | --*) exec $server --protected-mode no "$@" ;;
esac
configuration_file=$1
shift
grep -qs '^protected-mode' "$configuration_file" || set -- --protected-mode no "$@"
exec $server "$configuration_file" "$@"
