"""The version and tables of the database format."""

import sqlite3
from contextlib import closing
from importlib.resources import files

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"FinW")
SCHEMA = files("finwake.pipeline.storage").joinpath("schema.sql").read_text()
FORMAT_1_TABLES = ("about", "frames", "orders", "marks", "species", "boxes")


def open_empty_database() -> closing[sqlite3.Connection]:
    """Return an in-memory database with the tables of the current format."""
    connection = sqlite3.connect(":memory:")
    connection.executescript(SCHEMA)
    return closing(connection)
