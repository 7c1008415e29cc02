"""Saying what differs in generated code, in the words of the source."""

from collections.abc import Iterator

from nfc_tools.toolchain.demangle import kernel_name
from nfc_tools.verify.builds import Result
from nfc_tools.verify.program import Mismatch, without_hashes

_NAMED_SYMBOLS = 3
_FIGURES = {
    "registers": "registers",
    "shared_memory": "shared bytes",
    "stack": "stack bytes",
    "spill_stores": "spill stores",
    "spill_loads": "spill loads",
}
# What nvcc itself adds to the host side, which differs only along with something of the user's.
_GLUE = ("__device_stub", "__sti__", "__nv_", "__cuda")


def difference(result: Result) -> tuple[str, str]:
    """A reason that names the symbols, and the lines that show how the first one differs."""
    ranked = sorted(
        result.mismatches, key=lambda each: (_is_glue(each), each.target == "host", not each.diff)
    )
    first = ranked[0]
    alike = (
        each for each in ranked if (each.event, _is_glue(each)) == (first.event, _is_glue(first))
    )
    names = list(dict.fromkeys(map(_name, alike)))
    listed = ", ".join(f"`{name}`" for name in names[:_NAMED_SYMBOLS])
    listed += f" and {len(names) - _NAMED_SYMBOLS} more" * (len(names) > _NAMED_SYMBOLS)
    side = "host code" if first.target == "host" else f"code for {first.target}"
    verb = {"differs": "differs in", "is new": "gains", "is gone": "loses"}[first.event]
    lines = [f"@@ {side}, {_name(first)}", first.diff] if first.diff else []
    return f"the {side} {verb} {listed}", "\n".join(
        [*lines, *list(_resources(result))[:_NAMED_SYMBOLS]]
    )


def scope(results: list[Result]) -> str:
    """The targets, defines and sources that a proof holds for."""
    targets = dict.fromkeys(target for result in results for target in result.targets)
    text = f"for {', '.join(sorted(targets, key=lambda each: each == 'host'))}"
    for defines in dict.fromkeys(result.plan.new.options.defines for result in results):
        text += f"; with {' '.join(f'-D{each}' for each in defines) or 'no defines'}"
    return text.replace("; with", " with", 1)


def _is_glue(mismatch: Mismatch) -> bool:
    return mismatch.symbol.startswith(".") or any(part in mismatch.symbol for part in _GLUE)


def _name(mismatch: Mismatch) -> str:
    name = kernel_name(mismatch.symbol.partition(".")[0] or mismatch.symbol).replace(
        "_INTERNAL_1::", ""
    )
    return name if len(name) <= 100 else f"{name[:97]}..."


def _resources(result: Result) -> Iterator[str]:
    assert result.old and result.new
    before = {(without_hashes(each.symbol), each.arch): each for each in result.old.kernels}
    for kernel in result.new.kernels:
        was = before.get((without_hashes(kernel.symbol), kernel.arch), kernel)
        moves = [f"{_FIGURES[name]} {old} -> {new}" for name, old, new in kernel.moves_since(was)]
        if moves:
            yield f"@@ {kernel.name[:100]} on {kernel.arch}: {', '.join(moves)}"
