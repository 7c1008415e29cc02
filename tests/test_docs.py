"""What the manual shows must work."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from nfc_tools.project.settings import parse_settings
from nfc_tools.toolchain.compilers import find_nvcc

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^(?:\$ )?nfc (.*)", re.MULTILINE)
KERNEL = "__global__ void fill(float *p) { p[threadIdx.x] = 1; }\n"
TEST = """
import numpy as np
from nfc_tools.testing import load


def test_backward():
    data = np.zeros(4, np.float32)
    load("softmax.cu").fill.launch(1, 4)(data)
    assert data.all()
"""


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    return COMMAND.findall("".join(blocks(page, "sh|console")))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_run(workspace, page):
    shown = "\n".join(commands(page))
    workspace.write("csrc/softmax.cu", KERNEL)
    workspace.write("csrc/test_softmax.py", TEST)
    for name in re.findall(r" (\w+\.(?:cu|cpp))\b", shown):
        workspace.write(name, KERNEL if name == "kernels.cu" else "int main() {}\n")
    nvcc = find_nvcc(workspace.project()).command[0]
    workspace.write("Makefile", f"all:\n\t{nvcc} -ptx csrc/softmax.cu\n")
    workspace.commit()
    for command in commands(page):
        done = workspace.nfc(*shlex.split(command, comments=True))
        lacks_gpu = "needs a GPU" in command and "no GPU" in done.stdout + done.stderr
        assert done.returncode == 0 or lacks_gpu, f"{command}\n{done.stdout}{done.stderr}"


def test_settings_are_valid():
    examples = [block for page in PAGES for block in blocks(page, "toml")]
    assert examples
    for block in examples:
        name = "pyproject.toml" if "tool" in tomllib.loads(block) else "nfc.toml"
        assert parse_settings(Path(name), block.encode())


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w/.-]+\.md)(?:#([\w-]+))?\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / name).read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {name}#{anchor}"
