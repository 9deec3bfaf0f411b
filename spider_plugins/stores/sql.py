"""A store for SQLite, PostgreSQL and MySQL or MariaDB: the table `pages`, through SQLAlchemy."""

import importlib
import re
from collections.abc import Collection
from pathlib import Path

from spider_base.plugin import (
    Crawl,
    Options,
    missing_driver,
)
from spider_plugins.stores.batch import BatchStore, Row, key_of

try:
    import sqlalchemy as sa
    from sqlalchemy.dialects import mysql
except ImportError as error:
    raise missing_driver(error, "sqlalchemy") from None

_DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql", "mariadb": "pymysql", "sqlite": "pysqlite"}
_PACKAGES = {
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
}
_MYSQL = "mysql", "mariadb"

PAGES = sa.Table(
    "pages",
    sa.MetaData(),
    sa.Column("id", sa.String(64), primary_key=True),  # SHA-256 of the URL: keys must be short.
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("status", sa.Integer),
    sa.Column("content_type", sa.Text),
    sa.Column("headers", sa.JSON),
    sa.Column("body", sa.LargeBinary().with_variant(mysql.LONGBLOB(), *_MYSQL)),
    sa.Column("sha256", sa.String(64)),
    sa.Column("fetched_at", sa.DateTime(timezone=True)),
    mysql_charset="utf8mb4",
    mariadb_charset="utf8mb4",
)


def setup(spider: Crawl, options: Options) -> None:
    try:
        spider.add_store(SqlStore(options["url"], spider.config.secrets()))
    except ImportError as error:
        package = _PACKAGES.get(error.name or "", error.name or "")
        raise spider.config.error("stores", missing_driver(error, package)) from None
    except (sa.exc.ArgumentError, KeyError, ValueError):
        cause = "a database URL is like postgresql://user:password@host/name"
        known = ", ".join([*_DRIVERS, "mongodb"])
        raise spider.config.error("stores", f"{cause}; the kinds are {known}") from None


class SqlStore(BatchStore):
    errors = (sa.exc.SQLAlchemyError,)
    max_body = 999_000_000  # SQLite and PostgreSQL stop at about a gigabyte.

    def __init__(self, url: str, secrets: Collection[str] = ()) -> None:
        super().__init__(url, secrets)
        if not url.startswith("sqlite"):  # SQLAlchemy would take a password's end for the host.
            url = re.sub("@(?=[^?]*@|[^=]*@)", "%40", url)
        address = sa.make_url(re.sub("^postgres:", "postgresql:", url))
        kind, _, driver = address.drivername.partition("+")
        address = address.set(drivername=f"{kind}+{driver or _DRIVERS[kind]}")
        waits = {"timeout": 10} if kind == "sqlite" else {"connect_timeout": 10}
        self._engine = sa.create_engine(address, connect_args=waits, hide_parameters=True)
        self._part = self.max_body  # The most bytes of a body in one statement.
        dialect = importlib.import_module(f"sqlalchemy.dialects.{kind.replace('mariadb', 'mysql')}")
        insert, names = dialect.insert(PAGES), PAGES.columns.keys()[1:]
        if kind in _MYSQL:
            self._upsert = insert.on_duplicate_key_update({n: insert.inserted[n] for n in names})
        else:
            changes = {name: insert.excluded[name] for name in names}
            self._upsert = insert.on_conflict_do_update(index_elements=["id"], set_=changes)

    def connect(self) -> None:
        if self._engine.name == "sqlite" and self._engine.url.database:
            Path(self._engine.url.database).parent.mkdir(parents=True, exist_ok=True)
        try:
            PAGES.create(self._engine, checkfirst=True)
        except self.errors:  # Another worker may have made it in the meantime.
            PAGES.create(self._engine, checkfirst=True)
        with self._engine.connect() as connection:
            connection.execute(PAGES.select().limit(0))  # A stranger's table fails here, at once.
            if self._engine.name in _MYSQL:
                # This bounds a value, and also a statement, in which escaping doubles bytes.
                self.max_body = connection.execute(sa.text("SELECT @@max_allowed_packet")).one()[0]
                self._part = self.max_body // 2 - 300_000

    def write(self, rows: list[Row]) -> None:
        part = self._part
        rows = [row | {"id": key_of(row)} for row in rows]
        rows.sort(key=lambda row: row["id"])  # Workers that lock in one order cannot deadlock.
        with self._engine.begin() as connection:
            connection.execute(self._upsert, [row | {"body": row["body"][:part]} for row in rows])
            for row in rows:
                for start in range(part, len(row["body"]), part):
                    more = sa.literal(row["body"][start : start + part], sa.LargeBinary)
                    longer = PAGES.update().values(body=sa.func.concat(PAGES.c.body, more))
                    connection.execute(longer.where(PAGES.c.id == row["id"]))

    def disconnect(self) -> None:
        self._engine.dispose()
