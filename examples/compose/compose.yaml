# A gateway at http://127.0.0.1:8080/mcp, in front of one stdio server.
#
#   export MEMORY_TOKEN="$(openssl rand -hex 32)"
#   docker compose up --build
name: fold

x-restricted: &restricted
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than --drain-timeout.
  stop_grace_period: 35s

services:
  fold:
    <<: *restricted
    image: ${FOLD_IMAGE:-fold:dev}
    build: { context: ../.., target: fold }
    # The example has no auth, so only this machine may reach it.
    ports: ["127.0.0.1:8080:8080"]
    environment:
      MEMORY_TOKEN: ${MEMORY_TOKEN:?set it to a random string}
    volumes:
      - ./fold.config.json:/etc/fold/fold.config.json:ro
      - state:/var/lib/fold
    depends_on: [memory]

  memory:
    <<: *restricted
    image: ${FOLD_STDIO_IMAGE:-fold-stdio:dev}
    build: { context: ../.., target: fold-stdio }
    # --shared, because this server keeps all its data in one file.
    command:
      - --host=0.0.0.0
      - --bearer-env=MEMORY_TOKEN
      - --shared
      - --env=MEMORY_FILE_PATH=/home/fold/memory.jsonl
      - --
      - npx
      - -y
      - "@modelcontextprotocol/server-memory@2026.8.31"
    environment:
      MEMORY_TOKEN: ${MEMORY_TOKEN:?set it to a random string}
    volumes: ["memory:/home/fold"]
    tmpfs: [/tmp]

volumes:
  state:
  memory:
