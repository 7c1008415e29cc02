import os

import pytest

from nfc_tools.verify import comparisons, stage


@pytest.fixture
def verify(workspace):
    """Commits `old` and then `new`, in which None deletes, and verifies the second."""

    def run(old, new, **options):
        for files in (old, new):
            for name, content in files.items():
                if content is None:
                    (workspace.root / name).unlink()
                else:
                    workspace.write(
                        name, content if isinstance(content, bytes) else content.encode()
                    )
            workspace.commit()
        project = workspace.project()
        store = comparisons.open_store(project)
        _, verdicts = stage.run(project, store, [comparisons.of_revision(store, "HEAD")], **options)
        return {os.path.relpath(each.path, workspace.root): each for each in verdicts}

    return run
