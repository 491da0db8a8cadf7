#!/bin/sh
# As in the official image, the container's command is n8n's argument list.
exec n8n "$@"
