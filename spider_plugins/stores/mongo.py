"""A store for MongoDB: the collection `pages`, with large bodies in GridFS."""

from collections.abc import Collection

from spider_base.plugin import (
    Crawl,
    Options,
    missing_driver,
)
from spider_plugins.stores.batch import BatchStore, Row, key_of

try:
    import gridfs
    import pymongo
except ImportError as error:
    raise missing_driver(error, "pymongo") from None

INLINE_LIMIT = 15 * 1024 * 1024  # A document holds 16 MiB.


def setup(spider: Crawl, options: Options) -> None:
    try:
        spider.add_store(MongoStore(options["url"], spider.config.secrets()))
    except (pymongo.errors.ConfigurationError, ValueError):
        cause = "a MongoDB URL is like mongodb://user:password@host/name"
        raise spider.config.error("stores", cause) from None


class MongoStore(BatchStore):
    errors = (pymongo.errors.PyMongoError,)
    max_body = 2**31

    def __init__(self, url: str, secrets: Collection[str] = ()) -> None:
        super().__init__(url, secrets)
        self._client: pymongo.MongoClient[Row] = pymongo.MongoClient(
            url, connect=False, serverSelectionTimeoutMS=5000
        )
        self._database = self._client.get_default_database("mini_spider")

    def connect(self) -> None:
        self._database.command("ping")

    def write(self, rows: list[Row]) -> None:
        pages, files = self._database["pages"], gridfs.GridFS(self._database)
        documents = [row | {"_id": key_of(row)} for row in rows]
        large_before = {"_id": {"$in": [d["_id"] for d in documents]}, "body_id": {"$exists": True}}
        replaced = [old["body_id"] for old in pages.find(large_before, ["body_id"])]
        for document in documents:
            if len(document["body"]) > INLINE_LIMIT:
                document["body_id"] = files.put(document.pop("body"), filename=document["url"])
        pages.bulk_write([pymongo.ReplaceOne({"_id": d["_id"]}, d, upsert=True) for d in documents])
        for old in replaced:  # Only now, so that a page is never without its body.
            files.delete(old)

    def disconnect(self) -> None:
        self._client.close()
