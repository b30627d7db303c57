"""The database: schema, connections, queries, dumps and snapshots."""
