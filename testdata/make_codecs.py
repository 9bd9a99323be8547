"""Writes codecs.jsonl: chunks that numcodecs encoded, one to a line, for the codecs' unit tests."""

import base64
import json
import lzma
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np

DELTA = {"id": lzma.FILTER_DELTA, "dist": 4}
CASES: list[tuple[str, dict[str, Any]]] = [
    *(
        ("<i4", {"id": "blosc", "cname": name, "clevel": 5, "shuffle": shuffle})
        for name in ("blosclz", "lz4", "lz4hc", "zlib", "zstd")
        for shuffle in (0, 1, 2)
    ),
    ("|u1", {"id": "blosc", "shuffle": -1}),
    ("<f8", {"id": "blosc", "cname": "zstd", "blocksize": 200}),
    ("<i2", {"id": "blosc", "clevel": 0}),
    ("<i4", {"id": "zstd", "level": 3}),
    ("<i4", {"id": "zstd", "level": -2, "checksum": True}),
    *(("<i4", {"id": name}) for name in ("gzip", "zlib", "bz2", "lz4", "lzma")),
    ("<i4", {"id": "lzma", "format": lzma.FORMAT_ALONE, "preset": 1}),
    ("<i4", {"id": "lzma", "check": lzma.CHECK_SHA256, "preset": 9 | lzma.PRESET_EXTREME}),
    ("<i4", {"id": "lzma", "filters": [DELTA, {"id": lzma.FILTER_LZMA2, "preset": 1}]}),
    ("<i4", {"id": "lzma", "format": lzma.FORMAT_RAW, "filters": [DELTA, {"id": lzma.FILTER_LZMA2}]}),
    ("<i4", {"id": "lzma", "format": lzma.FORMAT_RAW, "filters": [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA1}]}),
    ("<i4", {"id": "lzma", "format": lzma.FORMAT_RAW, "filters": [{"id": lzma.FILTER_LZMA1, "lc": 1, "lp": 2}]}),
    *(("|u1", {"id": name}) for name in ("crc32", "crc32c", "adler32", "fletcher32", "jenkins_lookup3", "base64")),
    ("|u1", {"id": "crc32", "location": "end"}),
    ("|u1", {"id": "crc32c", "location": "start"}),
    ("<i4", {"id": "jenkins_lookup3", "initval": 7}),
    ("<i2", {"id": "shuffle", "elementsize": 2}),
    *((dtype, {"id": "delta", "dtype": dtype}) for dtype in ("|i1", ">u2", "<i4")),
    ("|b1", {"id": "packbits"}),
    *((dtype, {"id": "pcodec", "equal_pages_up_to": 100}) for dtype in ("<u2", "<f4", "<i8")),
]


def text(data: Any) -> str:
    return base64.b64encode(numcodecs.compat.ensure_bytes(data)).decode()


def main() -> None:
    with Path(__file__).with_name("codecs.jsonl").open("w") as out:
        for dtype, config in CASES:
            # Blosc shuffles bits only when the items come in eights; the others get an awkward count.
            values = (np.arange(136 if config["id"] == "blosc" else 123) // 3 * 37 % 101).astype(dtype)
            codec = numcodecs.get_codec(config)
            case = {"dtype": dtype, "config": codec.get_config()}
            print(json.dumps(case | {"decoded": text(values), "encoded": text(codec.encode(values))}), file=out)


if __name__ == "__main__":
    main()
