"""The remote store: entries on a Redis, S3 or WebDAV server, reached through Apache OpenDAL.

OpenDAL never loads into the program. Its blocking calls hold the GIL and ignore Ctrl-C, and its threads do not survive
a fork. So it runs in two helper processes, one for look-ups and one for uploads, which only a local miss starts.

    in the program    `client`, with its `settings`, its `lookups` and its `uploads`, and a `connection` to each helper
    in a helper       `helper`, which keeps the `catalog` of signed objects on the `server`
    in both           `protocol`
"""
