"""Special registers, such as `%tid.x`."""

from nfc_tools.executor import model
from nfc_tools.executor.device.state import Block, Thread, Worker
from nfc_tools.executor.translate.ir import THREAD, THREAD_X, Builder, Unsupported, Value, integer
from nfc_tools.executor.translate.unit import RESERVED_SHARED, Unit

_CONSTANTS = {"WARP_SZ": 32, "nwarpid": 64, "nsmid": model.MULTIPROCESSORS, "gridid": 1}
_EXTENTS = {"ntid": "block", "nctaid": "grid"}
_CLOCKS = ("clock", "clock64", "globaltimer", "globaltimer_lo")
_TICKS_PER_READING = 1000


def special_register(code: Builder, register: str, unit: Unit) -> Value:
    def worker(field: str) -> Value:
        return code.fixed(code.fixed(THREAD, Thread, "worker"), Worker, field)

    def block(field: str) -> Value:
        return code.fixed(code.fixed(THREAD, Thread, "block"), Block, field)

    def thread_index() -> Value:
        plane = code.binary("mul", code.fixed(THREAD, Thread, "z"), worker("block_y"))
        row = code.binary("add", plane, code.fixed(THREAD, Thread, "y"))
        return code.binary(
            "add", code.binary("mul", row, worker("block_x")), code.resize(THREAD_X, 64)
        )

    name, _, axis = register.removeprefix("%").partition(".")
    if name in _CONSTANTS:
        return integer(64, _CONSTANTS[name])
    if axis in ("x", "y", "z"):
        if name in _EXTENTS:
            return worker(f"{_EXTENTS[name]}_{axis}")
        if name == "ctaid":
            return block(axis)
        if name == "tid":
            return THREAD_X if axis == "x" else code.fixed(THREAD, Thread, axis)
    if name == "warpid":
        return code.binary("lshr", thread_index(), 5)
    if name == "laneid":
        return code.binary("and", thread_index(), 31)
    if name.startswith("lanemask_"):
        own = code.binary("shl", integer(64, 1), code.binary("and", thread_index(), 31))
        return _lane_mask(code, own, name.removeprefix("lanemask_"))
    if name == "smid":
        return code.binary("urem", block("serial"), model.MULTIPROCESSORS)
    if name == "reserved_smem_offset_1":
        return integer(64, unit.shared_address(RESERVED_SHARED))
    if name == "dynamic_smem_size":
        return worker("dynamic_size")
    if name in ("envreg1", "envreg2"):
        return code.extract(worker("grid_workspace"), int(name == "envreg1"), 32)
    if name in _CLOCKS:
        # Time moves only when it is read, so that runs repeat and timed waits end.
        unit.facts.waits = unit.facts.is_order_sensitive = True
        counter = code.field(code.fixed(THREAD, Thread, "worker"), Worker, "ticks")
        now = code.binary("add", code.load("i64", counter), _TICKS_PER_READING)
        code.store(now, counter)
        return now
    raise Unsupported(f"the special register `{register}`")


def _lane_mask(code: Builder, own: Value, relation: str) -> Value:
    below = code.binary("sub", own, 1)
    if relation in ("le", "gt"):
        below = code.binary("or", below, own)
    if relation in ("gt", "ge"):
        return code.binary("xor", below, -1)
    return own if relation == "eq" else below
