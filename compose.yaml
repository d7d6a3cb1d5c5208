# One broker for development: `docker compose up`. Both ports are published to this machine alone.
services:
  broker:
    build: .
    image: trunkline
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:9644:9644
    environment:
      # The host reaches it at localhost:9092, and other containers at broker:19092.
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://broker:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT
      KAFKA_REPLICATION_FACTOR_CAP_ENABLE: "true"
      # The console and the metrics, with no login.
      KAFKA_ADMIN_LISTENER: 0.0.0.0:9644
      KAFKA_ADMIN_UNAUTHENTICATED_ENABLE: "true"
    volumes:
      - data:/var/lib/kafka/data
    healthcheck:
      test: [CMD, trunkline, ready]
      interval: 5s
      start_period: 1m
    stop_grace_period: 1m

volumes:
  data:
