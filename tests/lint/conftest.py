import pytest

from nfc_tools.lint import stage
from nfc_tools.project.selection import select


@pytest.fixture
def lint(workspace):
    """Runs the stage on the workspace, and returns its result."""

    def run(*paths, **options):
        project = workspace.project()
        selection = select(project, [workspace.root / path for path in paths])
        return stage.run(project, selection, **options)

    return run
