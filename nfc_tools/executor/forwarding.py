"""The few lines of C, linked into a user's library, that lead its unresolved calls to Python."""

import platform

from nfc_tools.executor import model

# Holds the address of the function that fills in the slots.
BINDER_VARIABLE = "NFC_BINDER"
_JUMPS = {
    "x86_64": "jmp *nfc_slots+{offset}(%rip)",
    "aarch64": "adrp x16, nfc_slots+{offset}; ldr x16, [x16, :lo12:nfc_slots+{offset}]; br x16",
}
_GONE_IN_13 = ("clockRate", "deviceOverlap", "memoryClockRate")


def forwarder(symbols: list[str], silenced: list[str]) -> str:
    """Each symbol jumps through a slot, whatever its arguments. Those `silenced` just return."""
    jump = _JUMPS[platform.machine()]
    stubs = "".join(
        f'"\\n.weak {name}; .type {name}, %function; {name}: {jump.format(offset=8 * index)}"\n'
        for index, name in enumerate(symbols)
    )
    stubs += "".join(f'"\\n.globl {name}; {name}: ret"\n' for name in silenced)
    return f"""#include <stdlib.h>
extern char __ehdr_start __attribute__((visibility("hidden")));
__attribute__((visibility("hidden"))) void* nfc_slots[{len(symbols) + 1}];
__asm__(".text"\n{stubs});
__attribute__((constructor(101))) static void nfc_bind(void) {{
  void (*bind)(void*, const char*, void*) = (void*)strtoull(getenv("{BINDER_VARIABLE}"), 0, 10);
  bind(&__ehdr_start, "{" ".join(symbols)}", nfc_slots);
}}
"""


def layout_probe() -> str:
    """C whose assembly spells out the toolkit's version and the layout of cudaDeviceProp."""
    lines = [
        "#include <stddef.h>",
        "#include <cuda_runtime_api.h>",
        '#define SAY(name, a, b) __asm__("# nfc " name " %c0 %c1" :: "i"(a), "i"(b));',
        "typedef struct cudaDeviceProp P;",
        'void probe(void) { SAY("=", CUDART_VERSION, sizeof(P))',
    ]
    for name in model.properties(model.DEFAULT_ARCH):
        lines.append(f"#if CUDART_VERSION < {13000 if name in _GONE_IN_13 else 10**6}")
        lines += [f'SAY("{name}", offsetof(P, {name}), sizeof(((P*)0)->{name}))', "#endif"]
    return "\n".join((*lines, "}", ""))
