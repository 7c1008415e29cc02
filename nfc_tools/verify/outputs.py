"""Running the kernel tests of a changed file on both sides, as evidence and never as proof."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from nfc_tools.errors import NfcError
from nfc_tools.project.portable import moved
from nfc_tools.project.project import Project
from nfc_tools.project.revisions import Revision
from nfc_tools.report.wording import count
from nfc_tools.verify.comparisons import Comparison
from nfc_tools.verify.sources import Sources

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")


def covering_tests(revision: Revision, sources: Iterable[str]) -> list[str]:
    """The kernel tests that name one of these sources."""
    names = [re.escape(os.fsencode(os.path.basename(path))) for path in sources]
    pattern = re.compile(rb"(?<![\w.-])(?:%b)\b" % b"|".join(names))
    tests = revision.contents(filter(_TEST_FILE.fullmatch, revision.files))
    return [
        path
        for path, text in tests.items()
        if names and b"nfc_tools" in text and pattern.search(text)
    ]


def compared_outputs(sources: Sources, comparison: Comparison, tests: Sequence[str]) -> str:
    """Runs the code under review. Both sides get the new side's tests, and so the same inputs."""
    try:
        before, after = (
            _recorded(sources, comparison, side, tests) for side in (comparison.old, comparison.new)
        )
    except NfcError as error:
        return f"the tests could not be run: {error}"
    if not before:
        return "the tests finished no call on the old side, so there are no outputs to compare"
    common = [key for key in before if key in after]
    if unequal := [key for key in common if before[key] != after[key]]:
        test, call, _ = unequal[0]
        share = f"{len(unequal):,} of {count(len(common), 'call')}"
        return f"outputs differ in {share} with equal inputs, first from `{call}` in {test}"
    if missing := len(before.keys() ^ after.keys()):
        return f"outputs differ: {count(missing, 'call')} finished on one side only"
    calls = f"{count(len(common), 'call')} of {', '.join(tests)}"
    return f"outputs equal in {calls}; this is evidence, not proof"


def _recorded(
    sources: Sources, comparison: Comparison, side: Revision, tests: Sequence[str]
) -> dict[tuple[str, str, str], list[str]]:
    """The outputs of one side, by test, function and inputs."""
    from nfc_tools.testing import choices, stage

    choices.require_extra()
    real, top = sources.project, sources.store.top
    files = side.files | {test: comparison.new.files[test] for test in tests}
    calls = defaultdict(list)
    with TemporaryDirectory(prefix="nfc-") as scratch:
        tree = Path(scratch, "tree").resolve()
        Revision(side.store, lambda: files).write(tree, files, {})
        folders = tuple(moved(each, top, tree) for each in real.given.include_dirs)
        project = Project(
            Path(moved(str(real.root), top, tree)),
            replace(sources.settings(comparison, side), compile_commands=False),
            real.cache,
            given=replace(real.given, include_dirs=folders),
            jobs=real.jobs,
        )
        paths = [tree / test for test in tests]
        for variant in project.variants():
            options = choices.options_for(variant)
            for outcome in stage.run_files(variant, paths, options, records_calls=True):
                if outcome.missing_tool:
                    raise NfcError(outcome.missing_tool)
                for each in outcome.calls:
                    calls[each.test.rpartition("::")[2], each.call, each.inputs].append(
                        each.outputs
                    )
    return calls
