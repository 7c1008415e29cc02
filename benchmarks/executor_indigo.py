"""How many of the Indigo suite's racy programs the executor finds, and sound ones it passes.

Usage: python benchmarks/executor_indigo.py FOLDER

FOLDER is `indigo` in a clone of JohnJacobsonIII/HiRace-Artifact-SC24. To spare 526 calls of nvcc,
the programs of each folder are compiled together, unmodified, each in a namespace of its own.
"""

import contextlib
import io
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

from nfc_tools.testing import KernelFault, Library, load

RACY = re.compile("atomicBug|guardBug|syncBug|raceBug")
PRELUDE = """
#include <cuda.h>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
void restart() { srand(1); }
"""


def in_namespace(path: Path) -> str:
    """Overloads that a program adds must not hide CUDA's own."""
    return f'namespace {path.stem} {{ using ::min; using ::max;\n#include "{path}"\n}}\n'


def rules_found(library: Library, name: str, arguments: list[str]) -> set[str]:
    library.restart()
    with warnings.catch_warnings(record=True) as mild, contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        try:
            library[f"{name}::main"](len(arguments), arguments)
        except KernelFault as fault:
            return fault.rules
    return {each.message.finding.rule for each in mild}


def main(folder: Path) -> None:
    arguments = ["indigo", str(folder / "input" / "DAG_100n_200e.egr"), "256", "1024"]
    tally: Counter[tuple[bool, bool]] = Counter()
    for family in sorted((folder / "indigo_sources").iterdir()):
        paths = [
            p for p in sorted(family.glob("*.cu")) if RACY.search(p.name) or "Bug" not in p.name
        ]
        code = PRELUDE + "".join(map(in_namespace, paths))
        library = load(code=code, include=[folder / "indigo_include"])
        for path in paths:
            rules, is_racy = rules_found(library, path.stem, arguments), bool(
                RACY.search(path.name)
            )
            is_right = "data-race" in rules if is_racy else not rules
            tally[is_racy, is_right] += 1
            if not is_right:
                print(f"{path.name}: {', '.join(sorted(rules)) or 'clean'}", flush=True)
    for is_racy, claim in ((True, "racy programs found"), (False, "sound programs clean")):
        print(f"{tally[is_racy, True]} of {tally[is_racy, True] + tally[is_racy, False]} {claim}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
