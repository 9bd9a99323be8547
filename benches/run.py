"""Times rechunk beside its peers, on the same cores and with the same budget, and checks every output.

Needs Linux and Python 3.11. Everything else is installed into the work folder.
"""

import argparse
import json
import math
import os
import re
import signal
import sys
from pathlib import Path

from harness import chart, encoding_modes, modes, module_modes, report, tools
from harness.bench import Bench
from harness.workloads import STANDARD, Workload, own_store

UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *((?:[kmgt]i?)?)b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError("write a size like 512MB or 2GiB")
    return int(float(match[1]) * UNITS[match[2]])


def shape(text: str) -> tuple[int, ...]:
    return tuple(int(length) for length in text.split(","))


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--modes", nargs="+", choices=modes.ALL, default=["peers"], help=modes.__doc__)
    add("--workloads", nargs="+", choices=STANDARD, default=list(STANDARD))
    add("--peers", nargs="*", choices=modes.PEERS, default=list(modes.PEERS), help="default: all")
    add("--repeats", type=count, default=3, help="the table gives the median time and the highest memory (default 3)")
    add("--cores", type=count, default=2, help="default 2")
    add("--scale", type=float, default=1.0, help="this share of each workload's size: 0.001 is a smoke test")
    add("--delay", type=float, default=50, help="milliseconds added to each request in the delay mode (default 50)")
    add("--patience", type=count, default=300, help="seconds after which a peer is stopped (default 300)")
    add("--work", type=Path, default=tools.ROOT / "target/bench", help="folder for data and peers, on the disk to test")
    add("--json", type=Path, help="where the figures go (default: results.json in the work folder)")
    add("--chart", type=Path, help="also draw the peers' times as an SVG file")
    add("--show", type=Path, metavar="JSON", help="print, and with --chart draw, earlier figures instead of running")

    add = parser.add_argument_group("use what is already there").add_argument
    add("--binary", type=Path, help="a rechunk executable (default: build one)")
    add("--python", type=Path, help="an interpreter that has benches/requirements.txt")
    add("--rechunker-python", type=Path, help="an interpreter that has benches/requirements-rechunker.txt")
    add("--module-python", type=Path, help="an interpreter that has the module and benches/requirements-module.txt")
    add("--reencode", type=Path, help="a zarrs_reencode executable")
    add("--minio", type=Path, default=os.environ.get("MINIO_BIN"), help="a MinIO server executable")

    add = parser.add_argument_group("your own data, instead of the workloads").add_argument
    add("--store", type=Path, help="a Zarr array on this machine; it is only read")
    add("--chunks", type=shape, help="the target's chunks, such as 744,24,24; -1 is the whole axis")
    add("--max-mem", type=size, default="1GB", help="the budget (default 1GB)")

    args = parser.parse_args()
    if (args.store is None) != (args.chunks is None):
        parser.error("--store and --chunks go together")
    if args.store and "growth" in args.modes:
        parser.error("the growth mode generates its data, so it cannot take --store")
    if not 0 < args.scale <= 1 or not 0 <= args.delay < math.inf:
        parser.error("--scale is above 0 and at most 1, and --delay is not negative")
    if args.cores > len(os.sched_getaffinity(0)):
        parser.error(f"--cores is more than the {len(os.sched_getaffinity(0))} that this process may use")
    return args


def chosen_workloads(args: argparse.Namespace) -> list[Workload]:
    if args.store:
        return [own_store(args.store, args.chunks, args.max_mem)]
    return [STANDARD[name].shrunk(args.scale) for name in args.workloads]


def measure(args: argparse.Namespace) -> report.Results:
    workloads, work = chosen_workloads(args), args.work.resolve()
    if args.store and work.is_relative_to(args.store.resolve()):
        raise tools.Stop("--work lies inside --store: choose another folder")
    work.mkdir(parents=True, exist_ok=True)
    local_peers = args.peers if "peers" in args.modes else []
    bench = Bench(
        work=work,
        cores=sorted(os.sched_getaffinity(0))[: args.cores],
        repeats=args.repeats,
        binary=tools.binary(args.binary),
        python=tools.python(args.python, work, "requirements.txt"),
        rechunker_python=tools.rechunker_python(args.rechunker_python, work) if "rechunker" in local_peers else None,
        reencode=tools.reencode(args.reencode, work) if "zarrs_reencode" in local_peers else None,
        patience=args.patience,
    )
    results = report.Results(machine=tools.describe(bench.binary, len(bench.cores)))
    for mode in args.modes:
        for workload in workloads:
            match mode:
                case "peers":
                    section = modes.peers(bench, workload, args.peers)
                case "threads":
                    section = modes.threads(bench, workload)
                case "crowd":
                    section = modes.crowd(bench, workload)
                case "s3":
                    section = modes.object_store(bench, workload, tools.minio(args.minio, work), args.peers)
                case "delay":
                    section = modes.delay(bench, workload, tools.minio(args.minio, work), args.delay)
                case "forecast":
                    section = encoding_modes.forecast(bench, workload)
                case "auto":
                    section = encoding_modes.auto(bench, workload)
                case "rounding":
                    section = encoding_modes.rounding(bench, workload)
                case "module":
                    section = module_modes.module(bench, workload, tools.module_python(args.module_python, work))
                case "icechunk":
                    section = module_modes.icechunk(bench, workload, tools.module_python(args.module_python, work))
                case _:
                    section = modes.growth(bench, workload)
            results.sections.append(section)
            results.save(args.json or work / "results.json")
    return results


def main() -> int:
    args = arguments()
    # Unwind, so that servers stop and outputs are removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        results = report.Results.load(args.show) if args.show else measure(args)
        print(report.tables(results))
        if args.chart:
            args.chart.write_text(chart.draw(results), encoding="utf-8")
    except (tools.Stop, OSError, json.JSONDecodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 1 if any(section.faults for section in results.sections) else 0


if __name__ == "__main__":
    sys.exit(main())
