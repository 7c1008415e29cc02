"""How many of the Indigo suite's racy programs `nfc run` finds, and how many sound ones it passes.

Usage: python benchmarks/executor_indigo.py FOLDER [EVERY]

FOLDER is `indigo` in a clone of JohnJacobsonIII/HiRace-Artifact-SC24. With EVERY, only every such
program is run; the whole suite takes a few seconds a program, nearly all of it in nvcc.
"""

import re
import sys
from collections import Counter
from pathlib import Path

from nfc_tools.executor import program
from nfc_tools.executor.messages import Options
from nfc_tools.project.files import SourceFile
from nfc_tools.project.project import Project
from nfc_tools.project.sections.build import BuildOptions

RACY = re.compile("atomicBug|guardBug|syncBug|raceBug")


def main(folder: Path, every: int) -> None:
    given = BuildOptions(include_dirs=(str(folder / "indigo_include"),))
    project = Project.around(folder, given=given)
    arguments = [str(folder / "input" / "DAG_100n_200e.egr"), "256", "1024"]
    sources = sorted(folder.glob("indigo_sources/*/*.cu"))
    judged = [path for path in sources if RACY.search(path.name) or "Bug" not in path.name]
    tally: Counter[tuple[bool, bool]] = Counter()
    with open("/dev/null", "wb") as discarded:
        for path in judged[::every]:
            source = SourceFile(path, "cuda")
            result = program.run(project, [source], arguments, Options(), output=discarded.fileno())
            rules = {finding.rule for finding in result.findings}
            is_racy = bool(RACY.search(path.name))
            is_right = "data-race" in rules if is_racy else not rules and result.status == "passed"
            tally[is_racy, is_right] += 1
            if not is_right:
                print(f"{path.name}: {sorted(rules) or result.problems or 'clean'}", flush=True)
    for is_racy, claim in ((True, "racy programs found"), (False, "sound programs clean")):
        print(f"{tally[is_racy, True]} of {tally[is_racy, True] + tally[is_racy, False]} {claim}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 1)
