# Everything:       KB_POSTGRES_PASSWORD=... KB_READER_PASSWORD=... docker compose up -d
# PostgreSQL alone: KB_POSTGRES_PASSWORD=... docker compose up -d postgres

x-owner: &owner
  KB_DATABASE_URL: postgresql://kb@postgres:5432/kb
  PGPASSWORD: ${KB_POSTGRES_PASSWORD:?set KB_POSTGRES_PASSWORD, in the environment or in .env}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: kb
      POSTGRES_DB: kb
      POSTGRES_PASSWORD: ${KB_POSTGRES_PASSWORD:?set KB_POSTGRES_PASSWORD, in the environment or in .env}
    ports:
      - "127.0.0.1:${KB_POSTGRES_PORT:-5432}:5432"
    volumes:
      - postgres-data:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "kb", "-d", "kb"]
      interval: 5s
      timeout: 5s
      retries: 12

  migrate:
    build: .
    command: ["kb", "db", "upgrade"]
    environment: *owner
    depends_on:
      postgres:
        condition: service_healthy

  reader-role:
    build: .
    command: ["python", "docker/create_reader.py"]
    environment:
      <<: *owner
      # Checked by the script: to require it here would stop `up postgres` too.
      KB_READER_PASSWORD: ${KB_READER_PASSWORD:-}
    depends_on:
      migrate:
        condition: service_completed_successfully

  service:
    build: .
    command: ["kb", "--set", "${KB_SET:-default}", "serve", "--host", "0.0.0.0", "--port", "8000"]
    restart: unless-stopped
    init: true
    environment:
      KB_DATABASE_URL: postgresql://kb_reader@postgres:5432/kb
      PGPASSWORD: ${KB_READER_PASSWORD:-}
    ports:
      - "${KB_HTTP_ADDRESS:-127.0.0.1}:${KB_HTTP_PORT:-8000}:8000"
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
      interval: 30s
      timeout: 10s
      start_period: 15s
    depends_on:
      reader-role:
        condition: service_completed_successfully

volumes:
  postgres-data:
