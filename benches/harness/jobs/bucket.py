"""Moves stores in and out of the harness's own MinIO: upload FOLDER PREFIX, download PREFIX FOLDER, delete PREFIX."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
from botocore.config import Config

from ..disk import files
from ..s3 import BUCKET

THREADS = 8
# As rechunk on the loopback interface, the client does not hash what it sends.
UNHASHED = Config(
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    s3={"payload_signing_enabled": False},
)


class Bucket:
    def __init__(self) -> None:
        self.client = boto3.client(
            "s3",
            endpoint_url=os.environ["AWS_ENDPOINT_URL"],
            aws_access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
            region_name=os.environ["AWS_REGION"],
            config=UNHASHED,
        )

    def keys(self, prefix: str) -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def upload(self, folder: str, prefix: str) -> None:
        def put(path: Path) -> None:
            self.client.put_object(Bucket=BUCKET, Key=f"{prefix}{path.relative_to(folder)}", Body=path.read_bytes())

        self.client.create_bucket(Bucket=BUCKET)
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(put, files(Path(folder))))

    def download(self, prefix: str, folder: str) -> None:
        def get(key: str) -> None:
            path = Path(folder, key.removeprefix(prefix))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read())

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(get, self.keys(prefix)))

    def delete(self, prefix: str) -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda key: self.client.delete_object(Bucket=BUCKET, Key=key), self.keys(prefix)))


if __name__ == "__main__":
    getattr(Bucket(), sys.argv[1])(*sys.argv[2:])
