# A trial that only this machine can reach. After `docker compose up`, open http://127.0.0.1:3000
# With `docker compose --profile postgres up`, http://127.0.0.1:3000/issues.html follows a table.
name: jetbridge

x-bridge: &bridge
  build: .
  restart: unless-stopped
  # The image has a health check. Without a key, /publish, /admin and /metrics stay closed.
  environment: [JETBRIDGE_API_KEY]

x-tools: &tools
  build: {context: ., target: tools}

x-often: &often {interval: 2s, timeout: 2s, retries: 5, start_period: 60s}

services:
  nats:
    image: nats:2.15-alpine
    command: [nats-server, --config, /etc/nats/nats.conf]
    restart: unless-stopped
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./deploy/compose/nats.conf:/etc/nats/nats.conf:ro
      - nats-data:/data

  jetbridge:
    <<: *bridge
    depends_on:
      nats: {condition: service_healthy}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./deploy/compose/jetbridge.yaml:/etc/jetbridge/jetbridge.yaml:ro"]

  # These two stand for your app: one serves a page, and one publishes an order every second.
  page:
    image: busybox:1.37
    command: [httpd, -f, -p, "3000", -h, /page]
    restart: unless-stopped
    stop_signal: SIGKILL
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/"]
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["./deploy/compose/page:/page:ro"]

  producer:
    <<: *tools
    command: [sh, /producer.sh]
    restart: unless-stopped
    stop_signal: SIGKILL
    depends_on:
      jetbridge: {condition: service_healthy}
    environment: {JETBRIDGE_NATS_URL: "nats://nats:4222"}
    volumes: ["./deploy/compose/producer.sh:/producer.sh:ro"]

  # Postgres applies the output of `jetbridge sql` when it creates its database.
  migration:
    <<: *tools
    profiles: [postgres]
    command: [sh, -c, jetbridge sql --config /issues.yaml > /migration/jetbridge.sql]
    volumes:
      - ./deploy/compose/issues.yaml:/issues.yaml:ro
      - migration:/migration

  postgres:
    image: postgres:18-alpine
    profiles: [postgres]
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=1GB]
    restart: unless-stopped
    depends_on:
      migration: {condition: service_completed_successfully}
    # It asks for no password, so it has no port outside these containers.
    environment: {POSTGRES_HOST_AUTH_METHOD: trust, PGUSER: postgres}
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, -h, 127.0.0.1]
    volumes:
      - ./deploy/compose/issues.sql:/docker-entrypoint-initdb.d/issues.sql:ro
      - migration:/migration:ro
      - postgres-data:/var/lib/postgresql

  issues:
    <<: *bridge
    profiles: [postgres]
    depends_on:
      nats: {condition: service_healthy}
      postgres: {condition: service_healthy}
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["./deploy/compose/issues.yaml:/etc/jetbridge/jetbridge.yaml:ro"]

volumes:
  nats-data:
  postgres-data:
  migration:
