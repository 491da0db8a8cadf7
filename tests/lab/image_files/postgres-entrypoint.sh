#!/bin/bash
# Initializes an empty PGDATA from the POSTGRES_* variables, then runs the command.
set -euo pipefail

[[ $1 != -* ]] || set -- postgres "$@"
[[ $1 == postgres ]] || exec "$@"

if ((EUID == 0)); then
	mkdir -p "$PGDATA"
	chown -R postgres "$PGDATA"
	HOME=/var/lib/postgresql exec setpriv --reuid postgres --regid postgres --clear-groups "$0" "$@"
fi
chmod 700 "$PGDATA" || true
[[ ! -s $PGDATA/PG_VERSION ]] || exec "$@"

for name in POSTGRES_USER POSTGRES_PASSWORD POSTGRES_DB; do
	file_variable=${name}_FILE
	[[ -z ${!file_variable:-} ]] || export "$name=$(<"${!file_variable}")"
done
export POSTGRES_USER=${POSTGRES_USER:-postgres}
export POSTGRES_DB=${POSTGRES_DB:-$POSTGRES_USER}
auth_method=${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}
if [[ -z ${POSTGRES_PASSWORD:-} && $auth_method != trust ]]; then
	echo "Error: PGDATA is empty and POSTGRES_PASSWORD is not set." >&2
	exit 1
fi

run_psql() {
	PGHOST='' psql --no-psqlrc --set ON_ERROR_STOP=1 --username "$POSTGRES_USER" "$@"
}

# initdb's default trusts the socket and loopback, which the official image keeps.
initdb --no-sync --username "$POSTGRES_USER" --pwfile <(echo "${POSTGRES_PASSWORD:-}") \
	${POSTGRES_INITDB_ARGS:-}
echo "host all all all $auth_method" >>"$PGDATA/pg_hba.conf"
echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"

# As in the official image, the temporary server answers on the socket but not over TCP.
PGUSER=$POSTGRES_USER pg_ctl start --wait --options "-c listen_addresses='' -p 5432"
if [[ $POSTGRES_DB != postgres ]]; then
	run_psql --dbname postgres --set "name=$POSTGRES_DB" <<<'CREATE DATABASE :"name"'
fi
for script in /docker-entrypoint-initdb.d/*; do
	case $script in
	*.sh) if [[ -x $script ]]; then "$script"; else source "$script"; fi ;;
	*.sql) run_psql --dbname "$POSTGRES_DB" --file "$script" ;;
	esac
done
pg_ctl stop --wait --mode fast
exec "$@"
