"""Lists and reads objects through an fsspec driver, at a cost that does not depend on what else the store holds."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

Entry = dict[str, Any]
"""An entry is what a driver says of one file or folder: at least its `name`, `size` and `type`."""

_TIME_FIELDS = ("LastModified", "last_modified", "updated", "created", "mtime")


def list_folder(fs: Any, folder: str) -> list[Entry]:
    """Return entries that include each segment and part in a folder. s3fs's `ls` lists all beside a missing folder."""
    if _is_s3(fs):
        return list(_s3_objects(fs, folder, "w_"))
    fs.invalidate_cache()
    try:
        return list(fs.ls(folder, detail=True))
    except FileNotFoundError:
        return []


def list_below(fs: Any, folder: str, most: int | None) -> list[Entry] | None:
    """Return the files at any depth below a folder, or None if the driver can stop at `most` and has reached it."""
    if not _is_s3(fs):  # s3fs's `find` takes time in the square of the subfolders
        return list(fs.find(folder, detail=True).values())
    found = list(islice(_s3_objects(fs, folder, ""), most))
    return None if len(found) == most else found


def read_object(fs: Any, path: str, size: int) -> bytes:
    """Return an object's bytes. Without a range, s3fs first makes a request for its size."""
    return bytes(fs.cat_file(path, start=0) if _is_s3(fs) and size else fs.cat_file(path))


def upload_time(entry: Entry) -> str:
    """Return when the store took an object, under whichever name and in whichever form its driver gives that."""
    return str(next(filter(None, map(entry.get, _TIME_FIELDS)), ""))


def _is_s3(fs: Any) -> bool:
    return "s3a" in fs.protocol


def _s3_objects(fs: Any, folder: str, start: str) -> Iterator[Entry]:
    """Yield the objects below a folder whose paths go on with `start`, for a request in each thousand."""
    bucket, key, _ = fs.split_path(folder)
    request = {"Bucket": bucket, "Prefix": f"{key}/{start}" if key else start, **fs.req_kw}
    while True:
        page = fs.call_s3("list_objects_v2", **request)
        for each in page.get("Contents", ()):
            yield each | {"name": f"{bucket}/{each['Key']}", "size": each["Size"], "type": "file"}
        if not page.get("IsTruncated"):
            return
        request["ContinuationToken"] = page["NextContinuationToken"]
