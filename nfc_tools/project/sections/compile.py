"""Settings under `[tool.nfc.compile]`."""

from typing import Annotated

from msgspec import Meta

from nfc_tools.project.sections.section import Section, Strict


class Budget(Strict, frozen=True, kw_only=True):
    """Limits for the kernels whose names match. Sizes are bytes."""

    kernels: tuple[str, ...] = ("*",)
    paths: tuple[str, ...] = ()
    arch: tuple[str, ...] = ()
    registers: int | None = None
    shared_memory: int | None = None
    spills: int | None = None


class CompileSettings(Section, frozen=True, kw_only=True):
    # Seconds that one call of a compiler may take.
    timeout: Annotated[float, Meta(gt=0, le=1e6)] = 1800
    # Seconds that the whole stage may take. With 0 there is no limit.
    time_budget: Annotated[float, Meta(ge=0)] = 0
    budgets: tuple[Budget, ...] = ()
