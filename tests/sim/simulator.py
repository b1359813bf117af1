"""Runs a command on simulated GPUs. This tests the CUDA code path; its timings are not measurements."""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

LIBRARIES = Path(__file__).resolve().parents[2] / "build" / "tests" / "sim"
MEBIBYTE = 2**20
MAX_GPUS = 16

# Each GPU model, as NVIDIA's driver describes it.
MAKE = (
    "name",
    "capability",
    "mebibytes",
    "multiprocessors",
    "threads_per_multiprocessor",
    "shared_bytes",
    "clock_mhz",
    "memory_clock_mhz",
    "memory_bus_bits",
    "pcie_generation",
)
MAKES = {
    "t4": ("Tesla T4", 75, 14913, 40, 1024, 65536, 1590, 5001, 256, 3),
    "v100": ("Tesla V100", 70, 32494, 80, 2048, 98304, 1530, 877, 4096, 3),
    "rtx4090": ("GeForce RTX 4090", 89, 24080, 128, 1536, 101376, 2520, 10501, 384, 4),
    "rtx5090": ("GeForce RTX 5090", 120, 32110, 170, 1536, 101376, 2407, 14001, 512, 5),
    "h100": ("H100", 90, 81080, 132, 2048, 232448, 1980, 2619, 5120, 5),
}
# Assumed: a context's MiB, sustained TFLOP/s in 16 bits and in fp32, and GB/s of memory, to the host and between GPUs.
RATES = {
    "t4": (300, 40, 6, 260, 12, 6),
    "v100": (400, 90, 13, 780, 12, 100),
    "rtx4090": (450, 150, 50, 880, 22, 10),
    "rtx5090": (550, 190, 65, 1550, 45, 20),
    "h100": (600, 650, 45, 2900, 45, 300),
}
# fmt: on
FAULTS = {
    "allocation": "allocations of GPU memory fail",
    "pin": "pinning host memory fails",
    "cublas-memory": "cuBLAS finds no memory",
    "nccl-memory": "NCCL finds no memory",
    "connection": "NCCL never connects",
    "hang": "collectives never end",
    "corruption": "collectives deliver zeros",
    "lost-wait": "streams do not wait for events",
    "cudnn-forward": "cuDNN refuses attention",
    "cudnn-backward": "cuDNN refuses its backward pass",
    "skipped:NAME": "one of our kernels, or an operator such as aten::mm, computes nothing",
}


def describe_gpu(profile, slot, link, busy_mebibytes):
    make = dict(zip(MAKE, MAKES[profile], strict=True))
    context, half, fp32, memory, host, own_link = RATES[profile]
    if link is not None and link < 50:
        # The PCIe link that would give a collective about this bandwidth.
        make["pcie_generation"] = max(1, 3 + round(math.log2(link / 5.6)))
    link = link or own_link
    return {
        **make,
        "slot": slot,
        "name": f"Simulated {make['name']}",
        "bytes": make["mebibytes"] * MEBIBYTE,
        "context_bytes": context * MEBIBYTE,
        "busy_bytes": busy_mebibytes * MEBIBYTE,
        # An NVLink carries about 17 GB/s of a collective.
        "nvlinks": round(link / 17) if link >= 50 else 0,
        "half_flops": half * 1e12,
        "fp32_flops": fp32 * 1e12,
        "memory_speed": memory * 1e9,
        "host_speed": host * 1e9,
        "link_speed": link * 1e9,
    }


def profiles_in(gpus):
    """Parses a list such as "rtx4090:2,v100", in CUDA's order."""
    profiles = []
    for part in gpus.split(","):
        profile, colon, count = part.partition(":")
        if profile not in MAKES:
            raise ValueError(f"there is no GPU '{profile}'. The GPUs are {', '.join(MAKES)}")
        if (colon and not count.isdecimal()) or not 1 <= int(count or 1) <= MAX_GPUS - len(profiles):
            raise ValueError(f"a machine has 1 to {MAX_GPUS} GPUs, as in {profile}:2")
        profiles += [profile] * int(count or 1)
    return profiles


def fault_in(text):
    """Parses a fault such as "hang@3", which starts at the third opportunity."""
    kind, at, nth = text.partition("@")
    if kind not in FAULTS and not kind.startswith("skipped:"):
        raise ValueError(f"there is no fault '{kind}'. The faults are {', '.join(FAULTS)}")
    if at and not (nth.isdecimal() and int(nth) > 0):
        raise ValueError(f"occasions count from 1, as in {kind}@3")
    return {"kind": kind, "nth": int(nth or 1)}


@dataclass(frozen=True)
class Simulation:
    """One machine. Its processes share `folder`, and leave their reports and violations there."""

    folder: Path
    gpus: str
    values: bool = True
    link: float | None = None
    busy: int = 0
    driver: str = "13.0"
    fault: str | None = None

    def variables(self):
        profiles = profiles_in(self.gpus)
        major, _, minor = self.driver.partition(".")
        if not (major + minor).isdecimal():
            raise ValueError("the driver's version is a number, as in 12.4")
        if not 0 <= self.busy <= MAKES[profiles[0]][MAKE.index("mebibytes")]:
            raise ValueError("other programs can hold from none to all of GPU 0's memory")
        # NVML lists the GPUs in reverse, so its last entry is CUDA's GPU 0.
        gpus = [
            describe_gpu(profile, slot, self.link, self.busy if slot == len(profiles) - 1 else 0)
            for slot, profile in enumerate(reversed(profiles))
        ]
        machine = {
            "gpus": gpus,
            "driver": 1000 * int(major) + 10 * int(minor or 0),
            "values": self.values,
            "fault": self.fault and fault_in(self.fault),
            "folder": str(self.folder),
        }

        def before(variable, path):
            return ":".join(filter(None, [str(path), os.environ.get(variable)]))

        return {
            "TRAINYARD_SIM": json.dumps(machine),
            "LD_PRELOAD": before("LD_PRELOAD", "libcuda.so.1"),
            "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", LIBRARIES),
        }

    def violations(self):
        file = self.folder / "violations"
        return file.read_text().splitlines() if file.exists() else []

    def fault_occurred(self):
        return (self.folder / "fault-has-begun").exists()

    def reports(self):
        """Returns the reports of the processes that used a GPU and exited normally, oldest first."""
        files = sorted(self.folder.glob("report-*.json"), key=lambda file: file.stat().st_mtime_ns)
        return [json.loads(file.read_text()) for file in files]


def describe_report(report):
    text = f"rank {report['rank']} held at most {report['peak_bytes'] / 1e9:.2f} GB of its simulated GPU"
    if steps := report["steps"]:
        last = steps[-1]
        text += (
            f". On the simulator's clocks its last step took {last['seconds']:.3g} s: {last['compute']:.3g} s of "
            f"compute, and {last['link']:.3g} s on the link, of which {last['exposed_link']:.3g} s were exposed"
        )
    return text


def main():
    parser = argparse.ArgumentParser(
        prog="./dev sim",
        usage="%(prog)s GPU[:COUNT] [OPTION...] COMMAND...",
        description=__doc__,
        epilog="faults:\n" + "\n".join(f"  {kind:<22}{effect}" for kind, effect in FAULTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--gpus", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--no-values", action="store_true", help="compute nothing, so that real sizes take seconds")
    parser.add_argument("--link", type=float, metavar="GB/S", help="bandwidth between the GPUs; 50 or more is NVLink")
    parser.add_argument("--busy", type=int, default=0, metavar="MIB", help="memory used by other programs on GPU 0")
    parser.add_argument("--driver", default="13.0", metavar="VERSION", help="the latest CUDA that the driver runs")
    parser.add_argument(
        "--fault", metavar="KIND[@N]", help="inject a fault into one process, from its Nth opportunity on"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.description += f"\nGPU is one of {', '.join(MAKES)}. Commas mix them, as in rtx4090:2,v100."
    # Parse the GPU by hand: after a positional argument, argparse would pass every option on to the command.
    words = sys.argv[1:]
    if not words or words[0].startswith("-"):
        parser.print_help()
        return 0 if words[:1] in (["-h"], ["--help"]) else 2
    arguments = parser.parse_args(["--gpus", *words])
    if not arguments.command:
        parser.error("name a command to run")
    if arguments.link is not None and not 0 < arguments.link < 1e4:
        parser.error("--link is between 0 and 10000")

    with tempfile.TemporaryDirectory(prefix="trainyard-sim-", ignore_cleanup_errors=True) as folder:
        options = (arguments.link, arguments.busy, arguments.driver, arguments.fault)
        simulation = Simulation(Path(folder), arguments.gpus, not arguments.no_values, *options)
        programs = f"{LIBRARIES.parents[1] / 'bin'}:{os.environ['PATH']}"
        try:
            process = subprocess.Popen(
                arguments.command, env={**os.environ, **simulation.variables(), "PATH": programs}
            )
        except (ValueError, OSError) as error:
            parser.error(str(error))
        # The terminal sends Ctrl-C to the command too.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        status = process.wait()
        last_by_rank = {report["rank"]: report for report in simulation.reports()}
        for line in [*(describe_report(last_by_rank[rank]) for rank in sorted(last_by_rank)), *simulation.violations()]:
            print(f"sim: {line}.", file=sys.stderr)
        if arguments.fault and not simulation.fault_occurred():
            print(f"sim: the fault {arguments.fault} never had its occasion.", file=sys.stderr)
        return (128 - status if status < 0 else status) or int(bool(simulation.violations()))


if __name__ == "__main__":
    sys.exit(main())
