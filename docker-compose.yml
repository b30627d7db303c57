# KB_POSTGRES_PASSWORD=... docker compose up -d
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

volumes:
  postgres-data:
