"""A random job from a seed: its source, written by zarr-python, its options, and what its target must hold."""

import math
import os
import shutil
import warnings
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr import codecs

Shape = tuple[int, ...]

TYPES = ["|u1", "<i2", ">u2", "<i4", "<f2", "<f4", "<f8", "<c16", "|b1", "<M8[s]", "|S5", "<U3", "T"]
V2_CODECS = [
    None,
    numcodecs.Zstd(3),
    numcodecs.GZip(1),
    numcodecs.Zlib(1),
    numcodecs.LZ4(),
    numcodecs.BZ2(1),
    numcodecs.LZMA(preset=0),
    *(numcodecs.Blosc(name, 3, shuffle) for name, shuffle in [("lz4", 1), ("zstd", 2), ("blosclz", 0), ("zlib", 1)]),
]
V3_CODECS = [
    None,
    [codecs.ZstdCodec(level=1)],
    [codecs.GzipCodec(level=1)],
    [codecs.BloscCodec(cname="lz4")],
    [codecs.BloscCodec(cname="zstd", clevel=1), codecs.Crc32cCodec()],
]
TARGET_CODECS = ["none", "zstd:1", "zstd:9", "gzip:1", "blosc:lz4:5:shuffle", "blosc:zstd:3:bitshuffle"]


def spread(rng: Random, most: float, least: float = 1) -> int:
    """Each order of magnitude is as likely as any other."""
    return round(math.exp(rng.uniform(math.log(least), math.log(max(most, least)))))


def count(shape: Shape, cell: Shape) -> int:
    return math.prod(-(-length // step) for length, step in zip(shape, cell, strict=True))


def grid(rng: Random, shape: Shape, most: int) -> Shape:
    """Chunks of which `shape` has at most `most`."""
    chunks = [rng.choice([1, length, spread(rng, length)]) for length in shape]
    while count(shape, tuple(chunks)) > most:
        axis = rng.randrange(len(shape))
        chunks[axis] = min(2 * chunks[axis], shape[axis])
    return tuple(chunks)


def shards_of(rng: Random, shape: Shape, chunks: Shape) -> Shape:
    return tuple(chunk * spread(rng, length / chunk) for length, chunk in zip(shape, chunks, strict=True))


@dataclass(frozen=True)
class Model:
    """An array that stands in the source `copies` times. Its dimensions are its own."""

    name: str
    copies: int
    seed: int
    shape: Shape
    dtype: str
    chunks: Shape
    shards: Shape | None
    codec: Any
    is_sparse: bool
    attribute_bytes: int
    selection: tuple[slice, ...]
    target_chunks: Shape
    target_shards: Shape | None
    narrowed_to: str | None = None

    @classmethod
    def random(cls, rng: Random, name: str, copies: int, version: int, is_sharded: bool) -> "Model":
        rank, dtype = rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5]), rng.choice(TYPES)
        # A plan cannot size variable-length strings, so at the least cap only few of them fit.
        most = 2000 if dtype == "T" else 40_000_000 / np.dtype(dtype).itemsize / copies
        items, weights = spread(rng, most, rng.choice([1, most / 100])), [rng.random() + 0.1 for _ in range(rank)]
        shape = tuple(max(1, round(items ** (weight / sum(weights)))) for weight in weights)
        starts = [rng.choice([0, 0, 0, rng.randrange(length)]) for length in shape]
        selection = tuple(
            slice(start, rng.choice([length, length, rng.randint(start + 1, length)]))
            for start, length in zip(starts, shape, strict=True)
        )
        selected = tuple(cut.stop - cut.start for cut in selection)
        chunks = grid(rng, shape, max(2, 100 // copies))
        target_chunks = grid(rng, selected, max(2, 200 // copies))
        return cls(
            name=name,
            copies=copies,
            seed=rng.getrandbits(32),
            shape=shape,
            dtype=dtype,
            chunks=chunks,
            shards=shards_of(rng, shape, chunks) if version == 3 and rank and rng.random() < 0.4 else None,
            codec=rng.choice(V2_CODECS if version == 2 else V3_CODECS),
            is_sparse=rng.random() < 0.25,
            attribute_bytes=spread(rng, 1_000_000 / copies) if rng.random() < 0.3 else 0,
            selection=selection,
            target_chunks=target_chunks,
            target_shards=shards_of(rng, selected, target_chunks) if is_sharded else None,
        )

    def varied(self, rng: Random) -> "Model":
        """With steps in its selection, and its floats narrowed."""
        steps = (rng.choice([1, 2, spread(rng, cut.stop - cut.start)]) for cut in self.selection)
        selection = tuple(slice(cut.start, cut.stop, step) for cut, step in zip(self.selection, steps, strict=True))
        narrower = {"<f8": "float32", "<f4": "float16"}.get(self.dtype)
        return replace(self, selection=selection, narrowed_to=narrower if rng.random() < 0.7 else None)

    def kept(self, axis: int) -> range:
        return range(self.shape[axis])[self.selection[axis]]

    @property
    def dims(self) -> list[str]:
        return [f"{self.name}_{axis}" for axis in range(len(self.shape))]

    def values(self) -> Any:
        rng = np.random.default_rng(self.seed)
        numbers = rng.integers(0, rng.choice([2, 100, 30_000]), self.shape, dtype="i2")
        if self.is_sparse and self.shape:
            numbers[self.shape[0] // 3 :] = 0
        return np.asarray(numbers).astype(self.dtype)

    def write(self, group: Any, version: int) -> None:
        def create(name: str, values: Any, dims: list[str], attributes: dict[str, Any], **layout: Any) -> None:
            if version == 2:
                layout["attributes"] = attributes | {"_ARRAY_DIMENSIONS": dims}
            else:
                layout |= {"attributes": attributes, "dimension_names": dims}
            group.create_array(name, shape=values.shape, dtype=values.dtype, **layout)[...] = values

        attributes = {"history": 'é"x ' * (self.attribute_bytes // 4)}
        layout = {"chunks": self.chunks, "shards": self.shards, "compressors": self.codec}
        create(f"{self.name}0", self.values(), self.dims, attributes, **layout)
        if self.shape and self.seed % 3 == 0:
            create(self.dims[0], np.arange(self.shape[0]), self.dims[:1], {}, chunks=self.chunks[:1])


@dataclass(frozen=True)
class Job:
    version: int
    models: list[Model]
    conversion: list[str]
    division: list[str]
    # The length of each part along the first model's first axis, if the target is one store for each task.
    part_length: int | None
    threads: int
    above_least: float
    # How the source's members are compressed, if it is read from a zip.
    zip_method: int | None

    @classmethod
    def random(cls, seed: int, most_arrays: int) -> "Job":
        rng = Random(seed)
        version, is_sharded = rng.choice([2, 3]), rng.random() < 0.25
        # Every hundredth job has the most arrays, which are too slow to have often.
        many = most_arrays if seed % 100 == 99 else spread(rng, min(most_arrays, rng.choice([1, 1, 5, 50, 1000])))
        copies = [1] * rng.randint(0, min(2, many - 1))
        copies.append(many - len(copies))
        models = [Model.random(rng, name, n, version, is_sharded) for name, n in zip("abc", copies, strict=False)]

        conversion = [f"--zarr-format={5 - version}"] if not is_sharded and rng.random() < 0.2 else []
        # Not every codec exists in both formats.
        if conversion or (is_sharded and version == 2) or rng.random() < 0.4:
            conversion.append(f"--compressor={rng.choice(TARGET_CODECS)}")

        # These have a generator of their own, so that a seed's job is otherwise the same without them.
        variety = Random(-1 - seed)
        if seed % 100 != 99 and variety.random() < 0.4:
            models = [model.varied(variety) for model in models]
        if seed % 100 != 99 and variety.random() < 0.25:
            conversion.append("--compressor=auto")

        first, tasks, kind = models[0], spread(rng, rng.choice([8, 40, 400])), rng.random()
        division, part_length = [], None
        if kind < 0.2:
            division = [f"--tasks={tasks}"]
        elif kind < 0.45:
            division = [f"--tasks={min(tasks, 40)}", "--shared-scratch=shared"]
        elif kind < 0.6 and first.shape:
            step = (first.target_shards or first.target_chunks)[0]
            length = step * -(-len(first.kept(0)) // (step * min(tasks, 1 + 40 // many)))
            division, part_length = [f"--split={first.dims[0]}={length}"], length if kind < 0.53 else None
        above_least = rng.choice([1, 1, rng.uniform(1, 1.05), rng.uniform(1, 1.5)])
        threads, zip_method = spread(rng, 128), rng.choice([None] * 8 + [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
        return cls(version, models, conversion, division, part_length, threads, above_least, zip_method)

    @property
    def arrays(self) -> int:
        return sum(model.copies for model in self.models)

    @property
    def target(self) -> str:
        return "out/{task}" if self.part_length else "out"

    def options(self) -> list[str]:
        def by_dimension(option: str, values: list[tuple[Model, Any]]) -> list[str]:
            pairs = [f"{dim}={value}" for model, row in values for dim, value in zip(model.dims, row, strict=True)]
            return [f"{option}={','.join(pairs)}"] if pairs else []

        def typed(kept: range) -> str:
            """A short selection with a step is given as a list."""
            is_listed = kept.step > 1 and len(kept) < 50
            return str(list(kept)) if is_listed else f"{kept.start}:{kept.stop}:{kept.step}"

        cuts = [(model, [typed(model.kept(axis)) for axis in range(len(model.shape))]) for model in self.models]
        types = [f"--dtype={model.name}[0-9]*={model.narrowed_to}" for model in self.models if model.narrowed_to]
        chunks = by_dimension("--chunks", [(model, model.target_chunks) for model in self.models])
        shards = by_dimension("--shards", [(m, m.target_shards) for m in self.models if m.target_shards is not None])
        # Scalars have no chunks to name.
        layout = [*chunks, *shards] or ["--compressor=none"]
        return [*layout, *by_dimension("--isel", cuts), *types, *self.conversion, *self.division]

    def write_source(self, folder: Path) -> Path:
        """Returns what the job is to read."""
        # zarr-python warns of each data type that Zarr v3 has not yet specified.
        warnings.simplefilter("ignore")
        group = zarr.create_group(folder, zarr_format=2 if self.version == 2 else 3)
        for model in self.models:
            model.write(group, self.version)
            for copy in range(1, model.copies):
                shutil.copytree(folder / f"{model.name}0", folder / f"{model.name}{copy}", copy_function=os.link)
        if self.zip_method is None:
            return folder
        with zipfile.ZipFile(folder.with_suffix(".zip"), "w", self.zip_method, compresslevel=1) as archive:
            for path in sorted(path for path in folder.rglob("*") if path.is_file()):
                archive.write(path, path.relative_to(folder))
        return folder.with_suffix(".zip")

    def difference(self, folder: Path) -> str | None:
        """How the target differs from the selection of the source's values, if it does."""
        for model in self.models:
            selected = model.values()[model.selection]
            selected = selected.astype(model.narrowed_to) if model.narrowed_to else selected
            for store, expected in self.stores(folder, model, selected):
                first = files_of(store / f"{model.name}0") if model.copies > 1 else None
                for copy in range(model.copies):
                    path = store / f"{model.name}{copy}"
                    # Files that equal those of an array which has been read need not be decoded.
                    if copy and files_of(path) == first:
                        continue
                    found = np.asarray(zarr.open_array(path, mode="r")[...])
                    if found.shape != np.shape(expected) or not np.array_equal(found, expected):
                        return f"{path} differs from the source"
        return None

    def stores(self, folder: Path, model: Model, selected: Any) -> list[tuple[Path, Any]]:
        """Each store of the target, with the values that it has of `model`."""
        if not self.part_length:
            return [(folder / "out", selected)]
        length = self.part_length
        starts = enumerate(range(0, len(self.models[0].kept(0)), length))
        is_cut = model is self.models[0]
        return [(folder / f"out/{task}", selected[at : at + length] if is_cut else selected) for task, at in starts]


def files_of(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
