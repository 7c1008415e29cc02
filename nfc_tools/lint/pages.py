"""The rules' pages, which are their modules' docstrings."""

from nfc_tools.errors import NfcError
from nfc_tools.lint.choice import unknown_rule
from nfc_tools.lint.rule import load, rule_names


def page(name: str) -> str:
    if name not in rule_names():
        is_ruff = name[:1].isupper() and name[-1:].isdigit()
        raise NfcError(
            f"{name} is ruff's; see `ruff rule {name}`" if is_ruff else unknown_rule(name)
        )
    return f"## {name}\n\n{load(name).__doc__}"


def listing() -> str:
    width = max(map(len, rule_names()))
    return "".join(f"{name:{width}}  {_summary(name)}\n" for name in rule_names())


def manual() -> str:
    rows = (f"| [{name}](#{name}) | {_summary(name)} |\n" for name in rule_names())
    opening = "# Lint rules\n\nThis page is the output of `nfc rule --all`.\n\n"
    table = "| Rule | What it finds |\n|---|---|\n" + "".join(rows)
    return "\n".join((opening + table, *map(page, rule_names())))


def _summary(name: str) -> str:
    return str(load(name).__doc__).partition("\n")[0]
