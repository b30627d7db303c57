"""The read-only HTTP API and its web page. It needs the `service` extra."""
