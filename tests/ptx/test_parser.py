import pytest

from nfc_tools.ptx.parser import parse, parse_body
from nfc_tools.ptx.syntax import Address, Instruction, Label, Location, PtxError, Scope, Variable

TEXT = r"""
.version 8.0 // a comment with a { brace
.target sm_80
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.global .align 8 .u64 table[] = {f, generic(x)+4};
.extern .shared .align 16 .b8 dynamic[];
.visible .entry k(.param .u64 .ptr .align 1 p, .param .align 4 .b8 s[12]) .maxntid 128, 1, 1
{
    .reg .b32 %r<4>;
    .loc 1 7 3, function_name $L__info0, inlined_at 2 9 5
$L__top:
    @!%p1 ld.global.L2::128B.v2.u32 {%r1, %r2}, [%rd1+-8];
    { .reg .pred p, q; shfl.sync.up.b32 %r1|p, %r2, 1, 0, -1; }
    call.uni (r),
        vprintf, (a, b);
}
.file 1 "/a // b/caf\303\251.cu"
.section .debug_info { .b8 1,2 }
"""


def test_module():
    module = parse(TEXT)
    kernel = module.functions["k"]
    assert module.files == {1: "/a // b/café.cu"}
    assert module.variables["table"].initializer == ("f", "generic(x)+4")
    assert (module.variables["table"].size, module.variables["dynamic"].size) == (16, 0)
    assert module.functions["vprintf"].body is None
    assert [(each.size, each.align) for each in kernel.parameters] == [(8, 0), (12, 4)]
    assert [(each.name, each.arguments) for each in kernel.directives] == [("maxntid", "128, 1, 1")]
    assert module.sections["debug_info"].strip() == ".b8 1,2"


def test_body():
    loaded = (("%r1", "%r2"), Address("%rd1", -8))
    assert parse_body(parse(TEXT).functions["k"]) == [
        Variable("%r", "reg", "b32", numbered=4),
        Location(1, 7, 3, (2, 9, 5)),
        Label("$L__top"),
        Instruction("ld", ("global", "L2::128B", "v2", "u32"), loaded, "!%p1"),
        Scope(True),
        Variable("p", "reg", "pred"),
        Variable("q", "reg", "pred"),
        Instruction("shfl", ("sync", "up", "b32"), ("%r1|p", "%r2", "1", "0", "-1")),
        Scope(False),
        Instruction("call", ("uni",), (("r",), "vprintf", ("a", "b"))),
    ]


@pytest.mark.parametrize("text", ["", "int main() {}", ".version 8.0\n.entry k() { ret;"])
def test_what_is_not_ptx_is_never_an_empty_module(text):
    with pytest.raises(PtxError):
        parse(text)
