"""How time and memory grow when an input grows ten times.

    python benchmarks/scaling.py [--rows NAME ...] [--scale FACTOR]

The inputs are generated. Time is that of all processes on the CPU, and memory is the peak of the
largest one. Every run but those called warm starts from an empty cache.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from measure import NFC, git

HEADER = """#pragma once
#include <cstdio>
#define CHECK_@(x) if (!(x)) fprintf(stderr, "%s:%d %s", __FILE__, __LINE__, #x)
"""
COMMON = '#include "../0.cuh"\n'
KERNEL = """
__global__ void sum_@(float* out, const float* in, size_t n) {
  __shared__ float part[128];
  size_t i = (size_t)blockIdx.x*128 + threadIdx.x;
  part[threadIdx.x] = i < n ? in[i] : 0;
  for (int half = 64; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x+half];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = part[0];
}
void launch_@(float* out, const float* in, size_t n) {
  sum_@<<<(n+127)/128, 128>>>(out, in, n);
  CHECK_0(cudaGetLastError() == cudaSuccess);
}
"""
PROGRAM = """
int main() {
  float *in, *out;
  cudaMalloc(&in, @ * sizeof(float));
  cudaMalloc(&out, @ * sizeof(float));
  cudaMemset(in, 0, @ * sizeof(float));
  launch_0(out, in, @);
}
"""


def source(numbers, header="0.cuh"):
    return f'#include "{header}"\n' + "".join(KERNEL.replace("@", str(each)) for each in numbers)


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Edit")


def respace(paths):
    for path in paths:
        path.write_text(path.read_text().replace("half", "half "))


def files(folder, size):
    for index in range(size):
        below = folder / str(index // 20)
        below.mkdir(exist_ok=True)
        (below / f"{index}.cuh").write_text(HEADER.replace("@", f"{index}_") + COMMON)
        (below / f"{index}.cu").write_text(source([index], f"{index}.cuh"))
    commit(folder)
    yield "format", ["format", "--check"]
    yield "format, warm", ["format", "--check"]
    yield "lint", ["lint"]
    yield "lint, warm", ["lint"]
    respace(folder.glob("*/*.cu"))
    yield "format of changed lines", ["format", "--check", "--since=HEAD"]
    yield "verify", ["verify"]
    yield "choosing what to compile", ["compile", "--time-budget=0", "0.cuh"]


def lines(folder, size):
    (folder / "a.cu").write_text(source(range(size // KERNEL.count("\n"))))
    commit(folder)
    yield "format", ["format", "--diff"]
    yield "lint", ["lint"]
    respace([folder / "a.cu"])
    yield "format of changed lines", ["format", "--diff", "--since=HEAD"]
    yield "verify", ["verify"]


def commits(folder, size):
    for index in range(500):
        (folder / f"{index}.cu").write_text(source(range(index, index + 5)))
    commit(folder)
    for index in range(size):
        respace([folder / f"{index % 500}.cu"])
        commit(folder)
    yield "verify", ["verify", "--each", f"HEAD~{size}..HEAD"]


def threads(folder, size):
    (folder / "a.cu").write_text(source([0]) + PROGRAM.replace("@", str(size)))
    measured(folder, ["run", "a.cu", "--max-launches=0"])
    yield "run, warm", ["run", "a.cu"]


ROWS = {row.__name__: (row, size) for row, size in ((files, 200), (lines, 2000), (commits, 100))}
ROWS["threads"] = threads, 1_000_000


def measured(folder, arguments):
    """Seconds and megabytes."""
    child = subprocess.Popen(
        [NFC, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1) and "--max-launches=0" not in arguments:
        sys.exit(f"nfc {' '.join(arguments)} ended with {child.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def at_size(row, size):
    with TemporaryDirectory() as scratch:
        folder = Path(mkdtemp(dir=scratch))
        git(folder, "init")
        (folder / "0.cuh").write_text(HEADER.replace("@", "0"))
        os.environ["NFC_CACHE_DIR"] = mkdtemp(dir=scratch)
        for name, arguments in row(folder, size):
            if "warm" not in name:
                os.environ["NFC_CACHE_DIR"] = mkdtemp(dir=scratch)
            yield name, measured(folder, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    arguments = parser.parse_args()
    print("| Input | Work | Seconds | Growth | MB | Growth |\n" + "|---" * 6 + "|")
    for unit in arguments.rows:
        row, size = ROWS[unit]
        size = round(size * arguments.scale)
        small = dict(at_size(row, size))
        for name, large in at_size(row, 10 * size):
            cells = [f"{10 * size:,} {unit}", name]
            for now, was in zip(large, small[name], strict=True):
                cells += [f"{now:.3g}", f"{now / was:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
