"""The floor in a bucket: each object of the source is downloaded and uploaded again as it is."""

from concurrent.futures import ThreadPoolExecutor

from ..s3 import BUCKET
from . import Stopwatch
from .bucket import THREADS, Bucket


def main() -> None:
    bucket = Bucket()

    def copy(key: str) -> None:
        body = bucket.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()
        bucket.client.put_object(Bucket=BUCKET, Key=f"target/{key}", Body=body)

    stopwatch, keys = Stopwatch(), bucket.keys("source/")
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(copy, keys))
    stopwatch.report(2 * len(keys))


if __name__ == "__main__":
    main()
