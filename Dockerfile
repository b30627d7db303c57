FROM python:3.12-slim

WORKDIR /app
COPY . .
RUN pip install --no-cache-dir ".[service]" \
    && rm -rf build kb loaders migrations ./*.egg-info \
    && useradd --create-home kb

USER kb
# The package's own folder is not writable for this user.
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib
EXPOSE 8000
CMD ["kb", "serve", "--host", "0.0.0.0", "--port", "8000"]
