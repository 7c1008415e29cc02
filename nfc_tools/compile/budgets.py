"""Holding kernels to the resource limits in the settings."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from nfc_tools.project.project import Project
from nfc_tools.project.sections.compile import Budget
from nfc_tools.report.finding import Finding
from nfc_tools.toolchain.demangle import definition_place
from nfc_tools.toolchain.resources import Resources


def over_budget(project: Project, kernel: Resources) -> Iterator[Finding]:
    """For each resource, the last budget that covers the kernel and names that resource holds."""
    budgets = [each for each in project.settings.compile.budgets if _covers(project, each, kernel)]
    for field, used, unit in (
        ("registers", kernel.registers, "registers"),
        ("shared_memory", kernel.shared_memory, "bytes of shared memory"),
        ("spills", kernel.spill_stores, "bytes of spills"),
    ):
        limits = [getattr(each, field) for each in budgets if getattr(each, field) is not None]
        if limits and used > limits[-1]:
            source = Path(kernel.path)
            yield Finding(
                *definition_place(kernel.symbol, (source, *project.includes.reach(source).headers)),
                "resource-budget",
                "error",
                f"`{kernel.name}` uses {used} {unit} on {kernel.arch}; its budget is {limits[-1]}",
                help="use less, or raise the limit in the setting `compile.budgets`",
            )


def _covers(project: Project, budget: Budget, kernel: Resources) -> bool:
    template = kernel.name.partition("<")[0]
    names = (kernel.name, template, template.rpartition("::")[2])
    return (
        any(fnmatchcase(name, pattern) for name in names for pattern in budget.kernels)
        and (not budget.arch or kernel.arch in budget.arch)
        and (not budget.paths or project.matches(budget.paths, Path(kernel.path)))
    )
