"""What is rechunked, and the blocks in which a person would do it by hand."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from .tools import Stop

Shape = tuple[int, ...]
Box = tuple[slice, ...]


@dataclass(frozen=True)
class Workload:
    name: str
    shape: Shape
    item_bytes: int
    source_chunks: Shape
    target_chunks: Shape
    max_mem: int
    write_block: Shape
    """What hand-tuned TensorStore holds at once while it writes the target."""
    read_block: Shape = ()
    """What it holds while it fills an intermediate array, if it needs one."""
    middle_chunks: Shape = ()
    target_shards: Shape = ()
    store: str = ""
    """The user's array. The fields below describe a generated one."""
    dtype: str = ""
    dims: tuple[str, ...] = ()
    blosc: tuple[str, int] | None = ("lz4", 5)
    """For Zarr v2. Without it, the array is what zarr-python makes by default: Zarr v3, in zstd."""
    same_data_as: str = ""

    @property
    def data_name(self) -> str:
        return self.same_data_as or self.name

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.item_bytes

    @property
    def array(self) -> str:
        """The array's path in the source, and in each target."""
        return "" if self.store else "v"

    def source(self, work: Path) -> Path:
        if self.store:
            return Path(self.store)
        suffix = "" if self.shape == STANDARD[self.name].shape else "-" + "x".join(map(str, self.shape))
        return work / f"{self.data_name}{suffix}.zarr"

    def shrunk(self, share: float) -> "Workload":
        return self._reshaped(tuple(max(1, round(n * share ** (1 / len(self.shape)))) for n in self.shape))

    def longer(self, times: int) -> "Workload":
        return self._reshaped((self.shape[0] * times, *self.shape[1:]))

    def _reshaped(self, shape: Shape) -> "Workload":
        """What spanned an axis still does."""

        def fit(lengths: Shape) -> Shape:
            axes = zip(lengths, self.shape, shape, strict=False)
            return tuple(new if length >= old else min(length, new) for length, old, new in axes)

        def whole_chunks(lengths: Shape) -> Shape:
            return tuple(math.ceil(length / chunk) * chunk for length, chunk in zip(lengths, chunks, strict=False))

        chunks = fit(self.target_chunks)
        return replace(
            self,
            shape=shape,
            source_chunks=fit(self.source_chunks),
            target_chunks=chunks,
            target_shards=whole_chunks(fit(self.target_shards)),
            write_block=fit(self.write_block),
            read_block=fit(self.read_block),
            middle_chunks=fit(self.middle_chunks),
        )

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "Workload":
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()}
        return Workload(**fields)


# A month of an hourly global field, from maps to time series: every target chunk needs every source chunk.
MAPS = Workload(
    name="maps",
    shape=(744, 721, 1440),
    item_bytes=4,
    source_chunks=(1, 721, 1440),
    target_chunks=(744, 24, 24),
    max_mem=512_000_000,
    read_block=(31, 721, 1440),
    middle_chunks=(31, 24, 1440),
    write_block=(744, 24, 1440),
    dtype="<f4",
    dims=("time", "latitude", "longitude"),
)
# A microscope's volume, from slabs to cubes, on grids that do not divide each other.
VOLUME = Workload(
    name="volume",
    shape=(280, 2500, 2500),
    item_bytes=2,
    source_chunks=(40, 1024, 1024),
    target_chunks=(128, 128, 128),
    max_mem=1_000_000_000,
    write_block=(128, 1024, 1024),
    dtype="<u2",
    dims=("z", "y", "x"),
    blosc=("zstd", 1),
)
# From rows to columns: many small objects, and a new innermost axis.
COLUMNS = Workload(
    name="columns",
    shape=(20000, 20000),
    item_bytes=4,
    source_chunks=(1, 20000),
    target_chunks=(20000, 1),
    max_mem=256_000_000,
    read_block=(800, 20000),
    middle_chunks=(800, 800),
    write_block=(20000, 800),
    dtype="<f4",
    dims=("time", "station"),
)
# The same maps with half the memory, which leaves no plan without an intermediate.
TIGHT = replace(
    MAPS,
    name="tight",
    same_data_as="maps",
    max_mem=256_000_000,
    read_block=(16, 721, 1440),
    middle_chunks=(16, 24, 1440),
)
# Maps to time series as zarr-python writes them by default, in shards of small chunks.
SHARDS = Workload(
    name="shards",
    shape=(744, 720, 720),
    item_bytes=4,
    source_chunks=(1, 720, 720),
    target_chunks=(744, 8, 8),
    target_shards=(744, 120, 120),
    max_mem=256_000_000,
    read_block=(31, 720, 720),
    middle_chunks=(31, 120, 240),
    write_block=(744, 120, 240),
    dtype="<f4",
    dims=("time", "latitude", "longitude"),
    blosc=None,
)
STANDARD = {workload.name: workload for workload in (MAPS, VOLUME, COLUMNS, TIGHT, SHARDS)}


def read_metadata(array: Path) -> dict[str, Any]:
    for name in ("zarr.json", ".zarray"):
        if (array / name).is_file():
            metadata: dict[str, Any] = json.loads((array / name).read_bytes())
            if "shape" in metadata:
                return metadata
    raise Stop(f"{array} is not a Zarr array: name the folder of one array, such as data.zarr/temperature")


def chunks_of(metadata: dict[str, Any]) -> Shape:
    """The shape of a stored object, which is the shard if there are shards."""
    return tuple(metadata.get("chunks") or metadata["chunk_grid"]["configuration"]["chunk_shape"])


def inner_chunks_of(metadata: dict[str, Any]) -> Shape:
    """The shape of the chunks that are encoded, whether or not they are in shards."""
    first = metadata.get("codecs", [{}])[0]
    return tuple(first.get("configuration", {}).get("chunk_shape") or chunks_of(metadata))


def codecs_of(metadata: dict[str, Any]) -> list[dict[str, Any]]:
    """The codecs of a chunk of Zarr v3, inside any shards."""
    codecs: list[dict[str, Any]] = metadata.get("codecs", [])
    while codecs and codecs[0]["name"] == "sharding_indexed":
        codecs = codecs[0]["configuration"]["codecs"]
    return codecs


def own_store(array: Path, chunks: Shape, max_mem: int) -> Workload:
    """A workload on the user's array, with blocks of a quarter of the budget, as in the standard ones."""
    metadata = read_metadata(array)
    shape = tuple(metadata["shape"])
    if len(chunks) != len(shape) or not all(shape) or any(length < 1 and length != -1 for length in chunks):
        raise Stop(f"--chunks needs a positive length, or -1, for each axis of a non-empty array; the shape is {shape}")
    source = chunks_of(metadata)
    target = tuple(n if length == -1 else min(length, n) for length, n in zip(chunks, shape, strict=True))
    item_bytes = number_bytes(str(metadata.get("dtype") or metadata["data_type"]))
    items = max_mem // 4 // item_bytes

    direct = grow(target, shape, items, towards=source)
    workload = Workload(array.resolve().name, shape, item_bytes, source, target, max_mem, direct)
    workload = replace(workload, store=str(array.resolve()))
    if read_factor(direct, source, shape) <= 2:
        return workload
    read, write = grow(source, shape, items), grow(target, shape, items)
    return replace(workload, read_block=read, middle_chunks=tuple(map(min, read, write)), write_block=write)


def number_bytes(dtype: str) -> int:
    """The item size of a number type, in the spelling of either Zarr format."""
    kind = dtype.rstrip("0123456789")
    if kind.lstrip("<>|") in ("b", "i", "u", "f", "c") and kind != dtype:
        return int(dtype[len(kind) :])
    if kind in ("bool", "int", "uint", "float", "complex"):
        return int(dtype[len(kind) :] or 8) // 8
    raise Stop(f"the peers take arrays of numbers, and this one holds {dtype}")


def grow(chunk: Shape, shape: Shape, items: int, towards: Shape | None = None) -> Shape:
    """Whole chunks up to `items`: first to cover `towards`, then along the innermost axes."""
    block = list(map(min, chunk, shape))
    for goal in (towards or chunk, shape):
        for axis in reversed(range(len(shape))):
            room = items // (math.prod(block) // block[axis]) // chunk[axis]
            wanted = math.ceil(goal[axis] / chunk[axis])
            block[axis] = max(block[axis], min(min(room, wanted) * chunk[axis], shape[axis]))
    return tuple(block)


def read_factor(block: Shape, chunk: Shape, shape: Shape) -> float:
    """How often a chunk is read, on average, when an array is read block by block."""
    factor = 1.0
    for step, length, n in zip(block, chunk, shape, strict=True):
        touched = sum(math.ceil(min(start + step, n) / length) - start // length for start in range(0, n, step))
        factor *= touched / math.ceil(n / length)
    return factor


def boxes(shape: Shape, block: Shape) -> Iterator[Box]:
    axes = zip(shape, block, strict=True)
    return itertools.product(*([slice(at, min(at + step, n)) for at in range(0, n, step)] for n, step in axes))
