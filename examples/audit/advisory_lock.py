"""A PostgreSQL advisory lock, held by a session. The check asks that session for its locks."""

import psycopg
from worker import NAME, SERVERS, serve

# The user, password and database come from PGUSER, PGPASSWORD and PGDATABASE.
session = psycopg.connect(f"postgres://{SERVERS[0]}", autocommit=True)


def ask(query: str, *parameters: str) -> object:
    row = session.execute(query.encode(), parameters).fetchone()
    return row and row[0]


serve(
    lambda: ask("SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", NAME),
    lambda: ask("SELECT count(*) FROM pg_locks WHERE locktype='advisory' AND pid=pg_backend_pid()"),
    lambda: ask("SELECT pg_advisory_unlock(hashtextextended(%s, 0))", NAME),
)
