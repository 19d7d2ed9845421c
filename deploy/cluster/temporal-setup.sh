#!/bin/sh
# What Temporal needs before and after its server starts. Both steps run at every `up`.
set -eu

sql_tool() {
  temporal-sql-tool --plugin postgres12 --endpoint postgres --port 5432 --user temporal "$@"
}

update() { # a database, and the name of its schema
  sql_tool --database "$1" setup-schema --version 0.0
  sql_tool --database "$1" update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

schema() {
  update temporal temporal
  update temporal_visibility visibility
}

namespace() {
  for _ in $(seq 60); do
    temporal operator namespace describe --namespace default >/dev/null 2>&1 && return
    # Finished workflows hold nothing that the gateway reads again.
    temporal operator namespace create --namespace default --retention 24h || sleep 2
  done
  echo "Temporal did not come up. See: docker compose logs temporal" >&2
  return 1
}

"$1"
