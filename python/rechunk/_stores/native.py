"""The stores that the library reaches by itself: those on a disk or in a bucket, if it understands all their settings.

A subclass may do anything, so only the classes themselves count.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import keys


@dataclass(frozen=True)
class Native:
    """A path or a URL. `reach` has the settings of the object that it came from."""

    root: str
    folder: str = ""
    reach: Mapping[str, Any] = field(default_factory=dict, repr=False)
    is_path: bool = False

    @property
    def text(self) -> str:
        return f"{self.root.rstrip('/')}/{self.folder}" if self.folder else self.root

    def spec(self) -> dict[str, Any]:
        return {"path": {"path": self.text}} if self.is_path else {"text": {"text": self.text, "reach": self.reach}}

    def overlaps(self, other: Native) -> bool:
        def canonical(place: Native) -> str:
            text = place.text.removeprefix("file://")
            return text.rstrip("/") if "://" in text else os.path.realpath(text)

        return keys.overlap(canonical(self), canonical(other))


# For each setting, the command's option or the variable that stands for it.
S3 = {
    **dict.fromkeys(("anon", "skip_signature"), "anon"),
    **dict.fromkeys(("endpoint_url", "endpoint"), "endpoint"),
    **dict.fromkeys(("region_name", "region"), "region"),
    **dict.fromkeys(("key", "username", "aws_access_key_id", "access_key_id"), "AWS_ACCESS_KEY_ID"),
    **dict.fromkeys(("secret", "password", "aws_secret_access_key", "secret_access_key"), "AWS_SECRET_ACCESS_KEY"),
    **dict.fromkeys(("token", "aws_session_token", "session_token"), "AWS_SESSION_TOKEN"),
    "profile": "profile",
    "addressing_style": "addressing_style",
}
GOOGLE = {
    **dict.fromkeys(("anon", "skip_signature"), "anon"),
    **dict.fromkeys(("token", "service_account", "service_account_key"), "GOOGLE_APPLICATION_CREDENTIALS"),
    "endpoint_url": "GOOGLE_BASE_URL",
}
AZURE = {
    **dict.fromkeys(("anon", "skip_signature"), "anon"),
    **dict.fromkeys(("sas_token", "sas_key"), "AZURE_STORAGE_SAS_TOKEN"),
    "account_name": "AZURE_STORAGE_ACCOUNT_NAME",
    "account_key": "AZURE_STORAGE_ACCOUNT_KEY",
    "connection_string": "AZURE_STORAGE_CONNECTION_STRING",
}
SETTINGS = {"s3": S3, "gs": GOOGLE, "az": AZURE}
# Where the library finds keys by itself. Without any, Python's client may have ways of its own.
KEY_VARIABLES = {
    "s3": ("AWS_ACCESS_KEY_ID",),
    "gs": ("GOOGLE_APPLICATION_CREDENTIALS",),
    "az": ("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_CONNECTION_STRING"),
}
# These say how Python's client works, and not what it reaches.
IDLE = {
    *("asynchronous", "loop", "skip_instance_cache", "use_listings_cache", "listings_expiry_time", "auto_mkdir"),
    *("default_block_size", "default_fill_cache", "default_cache_type", "max_concurrency", "max_pool_connections"),
    *("project", "bucket", "container_name", "allow_http"),
}
ON_BY_DEFAULT = ("use_ssl", "verify")
NESTED = ("client_kwargs", "config_kwargs", "s3")
FILE_SYSTEMS = {"s3fs.S3FileSystem": "s3", "gcsfs.GCSFileSystem": "gs", "adlfs.AzureBlobFileSystem": "az"}
OBSTORES = {"obstore.S3Store": "s3", "obstore.GCSStore": "gs", "obstore.AzureStore": "az"}


def class_name(value: object) -> str:
    """With its package, which thus need not be imported."""
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"


def native(store: Any, is_written: bool) -> Native | None:
    kind = class_name(store)
    if kind == "zarr.LocalStore":
        return on_disk(store.root)
    if kind in ("zarr.DirectoryStore", "zarr.NestedDirectoryStore"):
        return on_disk(store.path)
    if kind == "zarr.ZipStore":
        is_finished = getattr(store, "_zmode", getattr(store, "mode", None)) == "r"
        return on_disk(store.path) if is_finished and not is_written else None
    if kind in ("zarr.FsspecStore", "zarr.FSStore"):
        return in_file_system(store.fs, store.path)
    if kind == "fsspec.FSMap":
        return in_file_system(store.fs, store.root)
    return in_obstore(store.store) if kind == "zarr.ObjectStore" else None


def on_disk(path: Any) -> Native:
    return Native(os.path.abspath(path), is_path=True)


def in_file_system(file_system: Any, path: str) -> Native | None:
    file_system = getattr(file_system, "sync_fs", file_system)
    kind, settings = class_name(file_system), flattened(file_system.storage_options)
    if kind == "fsspec.LocalFileSystem":
        return on_disk(file_system._strip_protocol(path))
    if file_system.storage_args:
        return None
    if kind == "fsspec.HTTPFileSystem":
        return None if settings or "?" in path else Native(path)
    if FILE_SYSTEMS.get(kind) == "gs" and "token" in settings:
        token = settings.pop("token")
        if token == "anon":
            settings["anon"] = True
        elif isinstance(token, dict) and "private_key" in token:
            settings["token"] = json.dumps(token)
        elif isinstance(token, str) and os.path.isfile(token):
            settings["token"] = os.path.abspath(token)
        else:
            return None
    return in_bucket(FILE_SYSTEMS[kind], file_system._strip_protocol(path), settings) if kind in FILE_SYSTEMS else None


def in_obstore(store: Any) -> Native | None:
    kind = class_name(store)
    if kind == "obstore.LocalStore":
        return on_disk(store.prefix or "/")
    if kind not in OBSTORES or store.credential_provider:
        return None
    settings = {name: {"true": True, "false": False}.get(value, value) for name, value in store.config.items()}
    path = keys.join(store.config.get("bucket") or store.config["container_name"], store.prefix or "")
    return in_bucket(OBSTORES[kind], path, flattened({**settings, **(store.client_options or {})}))


def flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that matter."""
    flat = {name: value for name, value in settings.items() if name not in IDLE and name not in NESTED}
    flat = {name: value for name, value in flat.items() if value is not None and value != (name in ON_BY_DEFAULT)}
    for nested in filter(settings.get, NESTED):
        flat.update(flattened(settings[nested]))
    return flat


def in_bucket(scheme: str, path: str, settings: Mapping[str, Any]) -> Native | None:
    known = SETTINGS[scheme]
    if str(settings.get("endpoint_url")).startswith("http://"):
        settings = {name: value for name, value in settings.items() if name not in ON_BY_DEFAULT}
    if not all(name in known and isinstance(value, (str, bool)) for name, value in settings.items()):
        return None
    reach = {known[name]: value for name, value in settings.items() if known[name].islower()}
    variables = {known[name]: value for name, value in settings.items() if known[name].isupper()}
    has_keys = any(name in variables or os.environ.get(name) for name in KEY_VARIABLES[scheme])
    if not (has_keys or "anon" in reach or "profile" in reach or scheme == "s3" and has_default_profile()):
        return None
    return Native(f"{scheme}://{path.strip('/')}", reach={**reach, "variables": variables})


def has_default_profile() -> bool:
    credentials = os.path.expanduser(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"))
    return os.path.isfile(credentials) and "AWS_PROFILE" not in os.environ
