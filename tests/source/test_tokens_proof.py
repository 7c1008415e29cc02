import pytest

from nfc_tools.source.macros import MacroViews
from nfc_tools.source.macros_scan import MacroScan
from nfc_tools.source.tokens import Tokens, lexed
from nfc_tools.source.tokens_alignment import Alignment
from nfc_tools.source.tokens_proof import differences

QUOTE = "#define Q(x) #x\n"
EXPAND = QUOTE + "#define XQ(x) Q(x)\n"
NAME = "#define N(a, b) #a, b\n"
CHECK = '#define CHECK(x) if (!(x)) fprintf(stderr, "%s:%d %s", __FILE__, __LINE__, #x)\n'


def is_same(old, new, header=""):
    scan = MacroScan()
    for path, text in (("h.h", header), ("a.cu", old), ("a.cu", new)):
        scan.add(path, text.encode())
    alignment = Alignment(Tokens(old.encode()), Tokens(new.encode()))
    return not differences(alignment, MacroViews(scan.table()).seen_by("a.cu"))


SAME = {
    "comments": ("int a; // one", "/* two */ int\na ;"),
    "line ends and mark": ("\ufeff#define A 1\r\nint a;\r\n", "#define A 1\nint a;"),
    "splice in a name": ("int ab\\\nc;", "int abc;"),
    "continued definition": ("#define A 1 + \\\n 2\nint a;", "#define A 1 + 2\nint a;"),
    "splice before parameters": ("#define F\\\n(x) x", "#define F(x) x"),
    "comment within a directive": ("#define A 1 /*\n*/ + 2\nb", "#define A 1 + 2\nb"),
    "split string": ('f("ab\\n");', 'f("a"\n"b" "\\n");'),
    "split wide string": ('f(L"ab");', 'f(L"a" L"b");'),
    "closing templates": ("A<B<C<int> > > a;", "A<B<C<int>>> a;"),
    "closing templates with commas": ("std::map<K, V<T> > a;", "std::map<K, V<T>> a;"),
    "launch": ("k<<<1,2>>>(x);", "k <<< 1, 2 >>> (x);"),
    "asm colons": ('asm volatile("" : : : "memory");', 'asm volatile("" ::: "memory");'),
    "checked argument": (CHECK + "CHECK(a+b);", CHECK + "\n\nCHECK(a + b);"),
    "space around a quoted argument": (QUOTE + "Q( a+b )", QUOTE + "Q(a+b)"),
    "width of a quoted space": (QUOTE + "Q(a  +\nb)", QUOTE + "Q(a + b)"),
    "argument beside a quoted one": (NAME + "N(x,1+2)", NAME + "N(x, 1 + 2)"),
    "logged line": ('printf("%d", __LINE__);', '\nprintf("%d", __LINE__);'),
    "streamed line": ("std::cerr << __LINE__;", "\nstd::cerr << __LINE__;"),
    "line as data that stays": ("int a=__LINE__;\nint b;", "int a = __LINE__;\n\nint b;"),
}  # fmt: skip

DIFFERENT = {
    "end of a directive": ("#define A 1\n+ 2", "#define A 1 + 2"),
    "start of a directive": ("a\n#pragma b", "a #pragma b"),
    "comment before a hash": ("a\n#pragma b", "a /*\n*/ #pragma b"),
    "parameters": ("#define F(x) x", "#define F (x) x"),
    "comment before parameters": ("#define F(x) x", "#define F/**/(x) x"),
    "comment that swallows a line": ("// a\nint b;", "// a \\\nint b;"),
    "unclosed comment": ("int a;", "int a; /* b"),
    "string": ('f("a b");', 'f("a" "b");'),
    "cut hexadecimal escape": ('f("\\x12");', 'f("\\x1" "2");'),
    "cut octal escape": ('f("\\012");', 'f("\\0" "12");'),
    "prefix": ('f(L"ab");', 'f("a" "b");'),
    "raw string": ('R"(a  b)"', 'R"(a b)"'),
    "splice in a raw string": ('R"(a\\\nb)"', 'R"(ab)"'),
    "split pragma": ('_Pragma("unroll 4")', '_Pragma("unroll" " 4")'),
    "split linkage": ('extern "C++" {}', 'extern "C" "++" {}'),
    "opening chevrons": ("k<<<1, 2>>>(x);", "k< < <1, 2>>>(x);"),
    "closing chevrons": ("k<T><<<a<b, 2>>>(x);", "k<T><<<a<b, 2> > >(x);"),
    "shift": ("c = a >> b;", "c = a > > b;"),
    "shift after comparisons": ("f(a < b, c < d >> e);", "f(a < b, c < d > > e);"),
    "decrement": ("a - -b", "a--b"),
    "scope": ("x ? a : ::b", "x ? a :: :b"),
    "header name": ("#include <a-b.h>", "#include <a - b.h>"),
    "header name in a macro": ("#define H <a/b.h>", "#define H <a / b.h>"),
    "tested header name": ("#if __has_include(<a/b>)", "#if __has_include(<a / b>)"),
    "slashes in a header name": ("#include <a//b.h>", "#include <a//c.h>"),
    "quoted body": (EXPAND + "#define V 1-b\nXQ(V)", EXPAND + "#define V 1 - b\nXQ(V)"),
    "spacing in a quoting body": (QUOTE + "#define J(a) Q(a+1)", QUOTE + "#define J(a) Q(a + 1)"),
    "quoting by name": ("BOOST_PP_STRINGIZE(a+b)", "BOOST_PP_STRINGIZE(a + b)"),
}  # fmt: skip


@pytest.mark.parametrize("case", SAME)
def test_layout_is_proven(case):
    old, new = SAME[case]
    assert is_same(old, new)
    assert is_same(new, old)


@pytest.mark.parametrize("case", DIFFERENT)
def test_a_change_of_meaning_is_not(case):
    old, new = DIFFERENT[case]
    assert not is_same(old, new)
    assert not is_same(new, old)


@pytest.mark.parametrize(
    "header, call",
    [
        (QUOTE, "Q(a+b)"),
        (EXPAND, "XQ(a+b)"),
        (QUOTE + "#define ALIAS Q", "ALIAS(a+b)"),
        ("#define ALL(...) #__VA_ARGS__", "ALL(x, a+b)"),
        ("#define ALL(first, rest...) first, #rest", "ALL(x, y, a+b)"),
        ("#define ALL(...) #__VA_OPT__(__VA_ARGS__)", "ALL(a+b)"),
        (QUOTE + "#define APPLY(f, x) f(x)", "APPLY(Q, a+b)"),
        (QUOTE + "#define APPLY(f, x) f(x)\n#define W(x) APPLY(Q, x)", "W(a+b)"),
        (NAME + "#define W(...) M(__VA_ARGS__)\n#define M(a, b) N(b, a)", "W(1, a+b)"),
        (NAME + "#define W(list) { N list; }", "W((a+b, 1))"),
        ("#define S_1(x) #x\n#define PICK(n, x) S_##n(x)", "PICK(1, a+b)"),
        ("#define S_1(x) #x\n#define PICK(n, x) CAT(S_, n)(x)", "PICK(1, a+b)"),
        ("#if A\n#define M(x) x\n#else\n#define M(x) #x\n#endif", "M(a+b)"),
        ("#define M(x) \\\r\n  # /* c */ x", "M(a+b)"),
        ("%:define M(x) %:x", "M(a+b)"),
        ("// #define OLD /*\n" + QUOTE + "/* */", "Q(a+b)"),
        (QUOTE + CHECK, "CHECK(f(Q(a+b)))"),
        (QUOTE + "#define LIST(X) X(1)\nLIST(Q)", "#define LIST(X) X(a+b)"),
        (EXPAND + "#define OUTER INNER\nauto s = XQ(OUTER);", "#define INNER a+b"),
    ],
)
def test_spacing_that_only_reaches_a_string_is_data(header, call):
    assert is_same(call, "\n" + call, header)
    assert not is_same(call, call.replace("a+b", "a + b"), header)


@pytest.mark.parametrize(
    "header, code",
    [
        ("", "int a = __LINE__;"),
        ("", "int a = __builtin_LINE();"),
        ("", "int a = 1 << __LINE__;"),
        ("", "float a = log(__LINE__);"),
        ("", "checksum(__LINE__);"),
        ("", "assert(__LINE__ == 1);"),
        ("", 'printf("%d", table[__LINE__]);'),
        ("", "seed(__FILE__, __LINE__);"),
        ("", "#if __LINE__ > 1\n#endif"),
        ("#define HERE __LINE__", "k<<<1, HERE>>>();"),
        ("#define UNIQUE(n) CAT(n, __LINE__)", "int UNIQUE(a);"),
        (CHECK + "#define RUN() launch(__LINE__)", "CHECK(RUN());"),
        (CHECK, "CHECK(launch(__LINE__));"),
        ("void check_in(int line) { seen[line] = 1; }", "check_in(__LINE__);"),
        ("void mark(const char* f, int line) { last = line; }", "mark(__FILE__, __LINE__);"),
        ("", "EXPECT_EQ(place.line(), __LINE__);"),
        ("#define LOG_SEED(x) x = __LINE__", "LOG_SEED(a);"),
    ],
)
def test_a_line_number_used_as_data_must_not_move(header, code):
    assert is_same(code, code + "\n\n", header)
    assert not is_same(code, "\n" + code, header)


@pytest.mark.parametrize(
    "header, code",
    [
        ("#define OK(x) gpuAssert((x), __FILE__, __LINE__)", "OK(f());"),
        (EXPAND + '#define AT __FILE__ ":" XQ(__LINE__)', 'puts(AT ": failed");'),
        ("", 'throw Failure("at " + std::to_string(__LINE__));'),
        (
            'void* get(int n, const char* f, int at) { if (!n) printf("%s:%d", f, at); }\n'
            "#define GET(n) get(n, __FILE__, __LINE__)",
            "p = GET(4);",
        ),
    ],
)
def test_a_line_number_in_a_message_may_move(header, code):
    assert is_same(code, "\n" + code, header)


def test_a_macro_of_another_source_is_not_seen():
    scan = MacroScan()
    scan.add("other.cu", QUOTE.encode())
    assert not MacroViews(scan.table()).seen_by("a.cu").quoting(b"Q")
    assert MacroViews(scan.table()).seen_by("a.cuh").quoting(b"Q")
    scan.add("a.cu", b'#include "other.cu"')
    assert MacroViews(scan.table()).seen_by("a.cu").quoting(b"Q")


def test_directives_in_the_text_are_not_obeyed():
    assert Tokens(b'#include "/dev/zero"\n#pragma clang __debug crash\n').words[-1] == b"crash"


def test_texts_lexed_together_do_not_affect_each_other():
    unfinished = [b"/* a", b'R"x(a', b"a\\", b'"a', b"// a\\", b"#if 0", b"#include <none>", b""]
    texts = [each for text in unfinished * 5 for each in (text, b"int b; /* c */ )x")]
    assert [each.words for each in lexed(texts)] == [Tokens(text).words for text in texts]
    assert lexed(texts)[-1].words == [b"int", b"b", b";", b")", b"x"]


PLACE = EXPAND + '#define PLACE __FILE__ ":" XQ(__LINE__)\n#define AT Where{__FILE__, __LINE__}\n'


@pytest.mark.parametrize(
    ("body", "is_message"),
    [
        ('if (!(x)) throw std::runtime_error(std::string(PLACE " failed: " #x) + why)', True),
        ('if (!(x)) throw ns::Error{fmt::format(PLACE " " #x " {}", why)}', True),
        ('log_error(PLACE " " #x " failed")', True),
        ("AssertionHandler assertion(name, AT, x)", True),
        ("if (throws) { seed = hash(PLACE #x); }", False),
        ("auto key = Name{PLACE #x}", False),
        ("return strlen(PLACE)", False),
        ("Counter counter(name, AT, x)", False),
    ],
)
def test_a_place_that_a_macro_spells(body, is_message):
    assert is_same("M(a);", "\nM(a);", f"{PLACE}#define M(x) {body}\n") == is_message


@pytest.mark.parametrize(("value", "is_callers"), [("__builtin_LINE()", True), ("__LINE__", False)])
def test_a_line_as_a_default_argument(value, is_callers):
    text = f"void f(const char* file = 0, int line = {value});"
    assert is_same(text, "\n" + text) == is_callers
