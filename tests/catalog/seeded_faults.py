"""Measures whether the kernel tests have teeth, by seeding one fault at a time in a copy.

    python tests/catalog/seeded_faults.py [FAMILY...]

The faults are in seeded_faults.txt. Each costs a build, so the default test run leaves this out.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from nfc_tools.catalog.families import shipped_folder

REQUIRED_SHARE = 0.95
# A fault counts as caught only if a test saw a wrong result, and not if the build failed.
FAILURE = re.compile(
    r"^E +(?:\S*\.)?((?:AssertionError|assert|KernelFault|CudaError|Failed)\b.*)", re.MULTILINE
)


class Fault(NamedTuple):
    family: str
    file: str
    old: str
    new: str

    def applied(self, text):
        """`old` must occur once, whatever the spacing, unless it ends with its number as #N."""
        old, _, number = self.old.partition(" #")
        places = list(re.finditer(r"\s*".join(map(re.escape, "".join(old.split()))), text))
        if len(places) != 1 and not (number and places):
            raise LookupError(f"`{old}` occurs {len(places)} times in {self.file}")
        place = places[int(number or 1) - 1]
        return text[: place.start()] + self.new + text[place.end() :]


def read_faults():
    faults = []
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("["):
            family, file = line.strip("[]").split()
        elif line and not line.startswith("#"):
            old, new = line.split("==>")
            faults.append(Fault(family, file, old.strip(), new.strip()))
    return faults


def run_tests(folder, family):
    command = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", family]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode == 0:
        return "passed"
    failure = FAILURE.search(done.stdout)
    if failure is None or "[compile-error]" in done.stdout:
        return f"broken:\n{done.stdout[-2000:]}"
    return f"caught: {failure[1][:150]}"


def main(chosen):
    faults = [fault for fault in read_faults() if not chosen or fault.family in chosen]
    caught, seeded = Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(shipped_folder(), Path(scratch, "kernels"))
        for fault in faults:
            if not seeded[fault.family] and run_tests(folder, fault.family) != "passed":
                sys.exit(f"{fault.family} fails its tests with no fault seeded")
            path = folder / fault.file
            original = path.read_text()
            path.write_text(fault.applied(original))
            outcome = run_tests(folder, fault.family)
            path.write_text(original)
            seeded[fault.family] += 1
            caught[fault.family] += outcome.startswith("caught")
            print(f"{fault.family}: {fault.old} ==> {fault.new}: {outcome}", flush=True)
    for family, total in seeded.items():
        print(f"{family}: {caught[family]} of {total} caught")
    print(f"in all: {caught.total()} of {seeded.total()} caught")
    return caught.total() < REQUIRED_SHARE * seeded.total()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
