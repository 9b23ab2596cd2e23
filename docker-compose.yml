# A trial: NATS and one bridge, reachable from this machine only.
# After `docker compose up`, open http://127.0.0.1:8080/console
services:
  nats:
    image: nats:2.15
    command: ["--config", "/etc/nats/nats.conf"]
    ports:
      - "127.0.0.1:4222:4222"
    volumes:
      - ./deploy/compose/nats.conf:/etc/nats/nats.conf:ro
      - nats-data:/data

  jetbridge:
    build: .
    depends_on: [nats]
    ports:
      - "127.0.0.1:8080:8080"
    volumes:
      - ./deploy/compose/jetbridge.yaml:/etc/jetbridge/jetbridge.yaml:ro

volumes:
  nats-data:
