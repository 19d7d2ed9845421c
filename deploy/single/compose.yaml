# One gateway on SQLite. See docs/running/deploying.md.
name: kt-gateway

services:
  gateway:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    env_file: .env
    environment:
      KT_TOKEN: ${KT_TOKEN:?set it in .env}
    ports: ["127.0.0.1:8750:8750"]
    volumes:
      - ./config:/config:ro  # the folder, since a mounted file does not follow an editor's save
      - data:/data
    restart: unless-stopped
    stop_grace_period: 30s  # keep it 15 s above turns.drain_seconds
    read_only: true
    tmpfs: ["/tmp:exec,mode=1777"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: {driver: local}  # which rotates

volumes:
  data:
