# docker compose up                    the demo, on http://127.0.0.1:8000
# docker compose run --rm cli --help   the demur command, in this folder, against that service
# docker compose up proxy              PostgreSQL and two replicas, on http://127.0.0.1:8080
# docs/deployment.md has the rest.
name: demur

x-demur: &demur
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Every DEMUR_ setting in .env reaches the containers.
  env_file: [{ path: .env, required: false }]
  stop_grace_period: 40s # longer than the 30 s that requests in flight are given

services:
  demur:
    <<: *demur
    command: [demo] # DEMUR_DEMO=off serves your models alone
    environment:
      DEMUR_DEMO: ${DEMUR_DEMO:-on}
      DEMUR_DEMO_EXEC: "docker compose exec -T demur " # how the printed curl lines reach the key
      DEMUR_PORT: "8000"
    ports: ["127.0.0.1:${DEMUR_PORT:-8000}:8000"]
    volumes: [data:/data]
    restart: unless-stopped

  cli:
    <<: *demur
    profiles: [cli]
    command: [--help]
    # On the service's own loopback, where the command may use the admin key in /data.
    network_mode: service:demur
    depends_on:
      demur: { condition: service_healthy }
    healthcheck: { disable: true }
    volumes: [data:/data, .:/files]
    working_dir: /files

  postgres:
    image: postgres:17
    profiles: [replicas]
    environment:
      POSTGRES_USER: demur
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-} # no default: the image will not start without one
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=demur]
      interval: 2s
      start_period: 60s
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped

  replica:
    <<: *demur
    profiles: [replicas]
    command: [serve]
    deploy: { replicas: 2 }
    environment:
      DEMUR_DATABASE_URL: postgresql://demur@postgres/demur
      DEMUR_PORT: "8000"
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    depends_on:
      postgres: { condition: service_healthy }
    volumes: [replicas:/data] # shared for the admin key, which the first replica makes
    restart: unless-stopped

  proxy:
    image: haproxy:lts-alpine
    profiles: [replicas]
    depends_on:
      replica: { condition: service_healthy }
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    restart: unless-stopped

volumes:
  data:
  postgres:
  replicas:
