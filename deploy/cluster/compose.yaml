# Two nodes and a worker, on PostgreSQL and Temporal, behind a proxy. See docs/running/deploying.md.
name: kt-cluster

x-service: &service
  restart: unless-stopped
  logging: {driver: local}  # which rotates

x-node: &node
  <<: *service
  build: {context: ../.., dockerfile: deploy/Dockerfile, args: {EXTRAS: cluster}}
  env_file: .env
  environment:
    KT_TOKEN: ${KT_TOKEN:?set it in .env}
    PGPASSWORD: ${KT_DB_PASSWORD:?set it in .env}
    # These are in .env too, and are not for the gateway.
    POSTGRES_PASSWORD: ""
    TEMPORAL_DB_PASSWORD: ""
  volumes:
    - ./config:/config:ro
    - data:/data  # workspaces and media, at the same path on every node
  depends_on:
    postgres: {condition: service_healthy}
    temporal-namespace: {condition: service_completed_successfully}
  stop_grace_period: 30s  # keep it 15 s above turns.drain_seconds
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # A node tells the others to reach it by its host name.
  node-1: {<<: *node, hostname: node-1}
  node-2: {<<: *node, hostname: node-2}
  worker:
    <<: *node
    command: [worker]
    healthcheck: {disable: true}  # it has no port to ask

  proxy:
    <<: *service
    image: caddy:2-alpine
    ports: ["127.0.0.1:8750:8750"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

  postgres:
    <<: *service
    image: postgres:18
    command: [postgres, -c, max_connections=300]  # 16 for each of ours, and Temporal's pools
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      KT_DB_PASSWORD: ${KT_DB_PASSWORD:?set it in .env}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
    volumes:
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]  # TCP opens only once databases.sql has run
      interval: 5s
      start_period: 60s

  temporal-schema:
    image: &tools temporalio/admin-tools:1.31.2  # always the server's version
    command: [sh, /setup.sh, schema]
    environment:
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
    volumes: [./temporal-setup.sh:/setup.sh:ro]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    <<: *service
    image: temporalio/server:1.31.2
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
      BIND_ON_IP: 0.0.0.0
      NUM_HISTORY_SHARDS: 64  # it cannot be changed after the first start
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
      LOG_LEVEL: warn
    volumes: [./temporal-dynamic.yaml:/etc/temporal/dynamic.yaml:ro]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    image: *tools
    command: [sh, /setup.sh, namespace]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    volumes: [./temporal-setup.sh:/setup.sh:ro]
    depends_on: [temporal]

volumes:
  data:
  postgres:
  certificates:
