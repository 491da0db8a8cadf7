#!/bin/sh
# The compile cache is shared by all containers, and shortens each start.
export NODE_COMPILE_CACHE=/var/cache/node
exec node --require /usr/local/lib/flush-compile-cache.cjs /usr/local/lib/node_modules/n8n/bin/n8n "$@"
