"""The pytest plugin. Every pytest run loads it, so it imports nothing until a kernel runs."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from nfc_tools.testing.session import Session

_PROPERTY = "nfc-backend"
_configs: list[pytest.Config] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nfc", "CUDA kernel tests")
    group.addoption("--nfc-backend", choices=("auto", "cpu", "gpu"), help="Where kernels run.")
    group.addoption("--nfc-unchecked", action="store_true", help="Run optimised, with no checks.")


def pytest_configure(config: pytest.Config) -> None:
    _configs.append(config)
    config.add_cleanup(lambda: _configs.remove(config))


def option(name: str) -> Any:
    return _configs[-1].getoption(f"nfc_{name}") if _configs else None


def _sessions() -> list[Session]:
    module = sys.modules.get("nfc_tools.testing.session")
    return list(module.SESSIONS.values()) if module else []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    before = {session: session.calls for session in _sessions()}
    try:
        return (yield)
    finally:
        for session in _sessions():
            if session.calls != before.get(session, 0):
                from nfc_tools.testing.choices import backend_in_words

                item.user_properties.append((_PROPERTY, backend_in_words(session.options)))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """From the reports, since under xdist the tests ran in other processes."""
    reports = (report for each in terminalreporter.stats.values() for report in each)
    properties = (pair for report in reports for pair in getattr(report, "user_properties", ()))
    for where in dict.fromkeys(value for name, value in properties if name == _PROPERTY):
        terminalreporter.write_line(f"nfc: kernel tests ran {where}")
