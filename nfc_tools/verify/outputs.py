"""Running the kernel tests of a changed file on both sides, as evidence and never as proof."""

import os
import re
from collections.abc import Iterable

from nfc_tools.project.revisions import Revision

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test|conftest)\.py")


def covering_tests(revision: Revision, sources: Iterable[str]) -> list[str]:
    """The kernel tests that name one of these sources."""
    names = [os.fsencode(os.path.basename(path)) for path in sources]
    tests = revision.contents(filter(_TEST_FILE.fullmatch, revision.files))
    return [path for path, text in tests.items() if any(name in text for name in names)]
