"""Each family of PTX instructions against NumPy, or against exact fractions."""

import math
import re
from contextlib import suppress
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from nfc_tools.testing import bfloat16, load

COUNT = 512
DTYPES = {
    **{
        f"{kind}{bits}": np.dtype(f"{name}{bits // 8}")
        for kind, name in ("uu", "si", "bu")
        for bits in (8, 16, 32, 64)
    },
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}
# The text, the type of the result and those of the operands, and the reference.
CASES = []


def case(text, types, reference):
    result, *operands = types.split()
    if "%" not in text:
        text += " " + ", ".join(f"%{n}" for n in range(len(operands) + 1)) + ";"
    CASES.append((text, result, operands, reference))


def whole(function):
    """On Python's unbounded integers."""
    return lambda *arrays: [
        function(*row) for row in zip(*(a.tolist() for a in arrays), strict=True)
    ]


def quotient(a, b):
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def field(value, start, length, is_signed):
    start, length = start & 255, length & 255
    top = min(start + length - 1, 31)
    fill = is_signed and length and value >> top & 1
    return sum(
        (value >> start + n & 1 if n < length and start + n <= 31 else fill) << n for n in range(32)
    )


def permuted(a, b, c):
    source = (b << 32 | a).to_bytes(8, "little")
    nibbles = [c >> 4 * n & 15 for n in range(4)]
    picked = [255 * (source[n & 7] >> 7) if n & 8 else source[n] for n in nibbles]
    return int.from_bytes(bytes(picked), "little")


def signed_bytes(value):
    return np.array([value], np.uint32).view(np.int8).tolist()


for t, bits in (("s32", 32), ("u32", 32), ("s64", 64), ("u16", 16)):
    case(f"mul.hi.{t}", f"{t} {t} {t}", whole(lambda a, b, bits=bits: a * b >> bits))
    case(f"mad.lo.{t}", f"{t} {t} {t} {t}", whole(lambda a, b, c: a * b + c))
    case(f"div.{t}", f"{t} {t} {t}", whole(quotient))
    case(f"rem.{t}", f"{t} {t} {t}", whole(lambda a, b: a - b * quotient(a, b) if b else -1))
    case(f"min.{t}", f"{t} {t} {t}", np.minimum)
    case(f"shr.{t}", f"{t} {t} u32", whole(lambda a, n: a >> min(n, 99)))
case("mul.wide.s32", "s64 s32 s32", whole(lambda a, b: a * b))
case("mul24.hi.u32", "u32 u32 u32", whole(lambda a, b: (a % 2**24) * (b % 2**24) >> 16))
case("add.sat.s32", "s32 s32 s32", whole(lambda a, b: max(min(a + b, 2**31 - 1), -(2**31))))
case(
    "add.cc.u32 %0, %1, %2; addc.u32 %0, 5, 0;",
    "u32 u32 u32",
    whole(lambda a, b: 5 + (a + b >> 32)),
)
case("sub.cc.u32 %0, %1, %2; subc.u32 %0, 5, 0;", "u32 u32 u32", whole(lambda a, b: 5 - (a < b)))
# nvcc's own 128-bit division reads a subtraction's flag as a carry.
case("sub.cc.u32 %0, %1, %2; addc.u32 %0, 5, 0;", "u32 u32 u32", whole(lambda a, b: 5 + (a >= b)))
case("abs.s32", "s32 s32", whole(abs))
case("sad.s32", "s32 s32 s32 s32", whole(lambda a, b, c: abs(a - b) + c))
case(
    "dp4a.s32.s32",
    "s32 u32 u32 s32",
    whole(lambda a, b, c: c + int(np.dot(signed_bytes(a), signed_bytes(b)))),
)
case(
    "vabsdiff4.s32.s32.s32.add",
    "s32 u32 u32 s32",
    whole(lambda a, b, c: c + int(abs(np.subtract(signed_bytes(a), signed_bytes(b))).sum())),
)
case("shl.b32", "u32 u32 u32", whole(lambda a, n: a << min(n, 99)))
case("shf.r.wrap.b32", "u32 u32 u32 u32", whole(lambda a, b, n: (b << 32 | a) >> n % 32))
case("shf.l.clamp.b32", "u32 u32 u32 u32", whole(lambda a, b, n: (b << 32 | a) << min(n, 32) >> 32))
case("lop3.b32 %0, %1, %2, %3, 0xCA;", "u32 u32 u32 u32", lambda a, b, c: a & b | ~a & c)
case("prmt.b32", "u32 u32 u32 u32", whole(permuted))
case("bfe.s32", "s32 s32 u32 u32", whole(lambda a, b, c: field(a, b, c, True)))
case("bfe.u32", "u32 u32 u32 u32", whole(lambda a, b, c: field(a, b, c, False)))
case("bfi.b32 %0, %1, %2, 12, 8;", "u32 u32 u32", lambda a, b: b & 0xFFF00FFF | (a & 255) << 12)
case("popc.b64", "u32 u64", whole(int.bit_count))
case("clz.b32", "u32 u32", whole(lambda a: 32 - a.bit_length()))
case("bfind.s32", "s32 s32", whole(lambda a: max(a, ~a).bit_length() - 1))
case("brev.b32", "u32 u32", whole(lambda a: int(f"{a:032b}"[::-1], 2)))
case(
    "fns.b32 %0, %1, 0, 2;",
    "s32 u32",
    whole(lambda a: ([n for n in range(32) if a >> n & 1] + [-1, -1])[1]),
)
case("cvt.sat.u16.s32", "u16 s32", lambda a: np.clip(a, 0, 65535))
case("cvt.s64.s16", "s64 s16", lambda a: a)
case("set.ltu.u32.f32", "u32 f32 f32", lambda a, b: np.where(a >= b, 0, 2**32 - 1))
case(
    "{ .reg .pred p; setp.hi.u32 p, %1, %2; @!p mov.u32 %0, 1; @p mov.u32 %0, 2; }",
    "u32 u32 u32",
    lambda a, b: 1 + (a > b),
)
case("slct.u32.s32", "u32 u32 u32 s32", lambda a, b, c: np.where(c >= 0, a, b))


def rounded(exact, dtype, mode):
    """A fraction in a floating-point format."""
    info = ml_dtypes.finfo(dtype)
    size, away = abs(exact), mode == ("rm" if exact < 0 else "rp")
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = step * (round if mode == "rn" else math.ceil if away else math.floor)(size / step)
    if size > float(info.max):
        size = math.inf if mode == "rn" or away else float(info.max)
    return math.copysign(size, -1 if exact < 0 else 1)


def exactly(function, t, mode):
    """With a zero divisor or an operand that is not finite, doubles give the answer."""

    def one(*row):
        values = [x.item() if isinstance(x, np.integer) else float(x) for x in row]
        with suppress(ArithmeticError, ValueError):
            return rounded(function(*map(Fraction, values)), DTYPES[t], mode)
        # Only an operand's kind matters here, and a large product must not overflow.
        return function(*(np.float64(np.sign(x) if math.isfinite(x) and x else x) for x in values))

    return lambda *arrays: [one(*row) for row in zip(*arrays, strict=True)]


OPERATIONS = {
    "add": (2, lambda a, b: a + b),
    "mul": (2, lambda a, b: a * b),
    "div": (2, lambda a, b: a / b),
    "fma": (3, lambda a, b, c: a * b + c),
}
for t in ("f32", "f64", "f16", "bf16"):
    for name, (arity, function) in OPERATIONS.items():
        is_full = t in ("f32", "f64")
        if is_full or name == "fma" or (t == "f16" and name != "div"):
            for mode in ("rn", "rz", "rm", "rp") if is_full else ("rn",):
                case(f"{name}.{mode}.{t}", " ".join([t] * (arity + 1)), exactly(function, t, mode))
for target, source in map(
    str.split, ("f16 f32", "f16 f64", "f32 f64", "f32 s32", "f32 u64", "f64 s64", "f16 s32")
):
    for mode in ("rn", "rz", "rm", "rp"):
        case(
            f"cvt.{mode}.{target}.{source}",
            f"{target} {source}",
            exactly(lambda a: a, target, mode),
        )
for mode in ("rn", "rz"):
    case(f"cvt.{mode}.bf16.f32", "bf16 f32", exactly(lambda a: a, "bf16", mode))
for mode, function in {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}.items():
    case(f"cvt.{mode}.f32.f32", "f32 f32", function)
    case(
        f"cvt.{mode}.s32.f32",
        "s32 f32",
        lambda a, f=function: np.clip(np.nan_to_num(f(a.astype(float))), -(2**31), 2**31 - 1),
    )
case("cvt.f32.f16", "f32 f16", lambda a: a)
case("cvt.sat.f32.f32", "f32 f32", lambda a: np.clip(np.nan_to_num(a), 0, 1))
case(
    "{ .reg .b32 r; .reg .b16 h; cvt.rn.f16x2.f32 r, %1, %2; mov.b32 {h, %0}, r; }",
    "f16 f32 f32",
    lambda a, b: a,
)
case(
    "{ .reg .b32 r; mov.b32 r, {%1, %2}; mul.f16x2 r, r, r; mov.b32 {_, %0}, r; }",
    "f16 f16 f16",
    lambda a, b: b * b,
)
case("mul.ftz.f32 %0, %1, 0f3F800000;", "f32 f32", lambda a: np.where(abs(a) < 2.0**-126, 0, a))
case("div.approx.f32", "f32 f32 f32", lambda a, b: np.where(abs(b) > 2.0**126, a * 0, a / b))
case("sqrt.rn.f32", "f32 f32", np.sqrt)
case("max.f32", "f32 f32 f32", np.fmax)
case("min.NaN.f16", "f16 f16 f16", np.minimum)
case("neg.bf16", "bf16 bf16", np.negative)
case("copysign.f64", "f64 f64 f64", lambda a, b: np.copysign(b, a))
for name, function in {
    "ex2": np.exp2,
    "lg2": np.log2,
    "tanh": np.tanh,
    "rsqrt": lambda a: 1 / np.sqrt(a),
}.items():
    case(f"{name}.approx.f32", "f32 f32", function)


def kernel(number, text, result, operands, _):
    types = [result, *operands]
    names = [
        {"f32": "float", "f64": "double"}.get(t, f"uint{8 * DTYPES[t].itemsize}_t") for t in types
    ]
    letters = [
        {"float": "f", "double": "d", "uint16_t": "h", "uint32_t": "r"}.get(n, "l") for n in names
    ]
    slots = [
        f'"{letter}"((({name}*)p{n})[threadIdx.x])'
        for n, (letter, name) in enumerate(zip(letters, names, strict=True))
    ]
    pointers = ", ".join(f"void* p{n}" for n in range(len(types)))
    statement = f'asm("{text}" : "={slots[0][1:]} : {", ".join(slots[1:])});'
    return f"__global__ void k{number}({pointers}) {{ {statement} }}\n"


kernels = load(
    code="#include <cstdint>\n" + "".join(kernel(n, *each) for n, each in enumerate(CASES))
)


def samples(dtype, random):
    """Any bits at all, ordinary values, and the edges."""
    values = np.frombuffer(random.bytes(COUNT * dtype.itemsize), dtype).copy()
    if dtype.kind in "iu":
        edges = [0, 1, np.iinfo(dtype).max, np.iinfo(dtype).min, ~dtype.type(0)]
        values[:200] = random.integers(0, 70, 200)
    else:
        info = ml_dtypes.finfo(dtype)
        edges = [
            0.0,
            -0.0,
            1.0,
            0.5,
            2.5,
            np.inf,
            -np.inf,
            np.nan,
            info.max,
            info.smallest_subnormal,
        ]
        values[:300] = random.normal(size=300) * 2.0 ** random.integers(-14, 14, 300)
        values[values != values] = np.nan
    values[-100:] = [edges[n] for n in random.integers(0, len(edges), 100)]
    return values


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "number", range(len(CASES)), ids=[re.search(r"\w+\.[\w.]+", c[0])[0] for c in CASES]
)
def test_instruction(number):
    text, result, operands, reference = CASES[number]
    random = np.random.default_rng(number)
    inputs, dtype = [samples(DTYPES[t], random) for t in operands], DTYPES[result]
    actual = np.zeros(COUNT, dtype)
    kernels[f"k{number}"].launch(1, COUNT)(actual, *inputs)
    expected = reference(*inputs)
    if dtype.kind in "iu":
        expected = np.array([int(each) % 2**64 for each in expected], np.uint64).astype(dtype)
        np.testing.assert_array_equal(actual, expected)
    else:
        expected = np.array(expected).astype(dtype).astype(float)
        tolerance = 4e-7 if "approx" in text else 0
        np.testing.assert_allclose(actual.astype(float), expected, rtol=tolerance)
