import random

from nfc_tools.source import macros_cache
from nfc_tools.source.macros_scan import MacroScan

LINES = (
    "#define Q(x) #x",
    "#define XQ(x) Q(x)",
    "#define BODY a+b",
    "#define HERE __LINE__",
    "#define NOTE() note(HERE)",
    '#include "extra.inc"',
    '#include "b.cu"',
    "auto s = XQ(BODY);",
    "auto t = APPLY(Q, BODY);",
    "void g() { note(HERE); keep(__LINE__); }",
    'void note(int line) { printf("%d", line); }',
    "int note(int line) { return table[line]; }",
    "int keep(int line) { return line * 2; }",
    *(f"int plain{index};" for index in range(6)),
)


def test_a_cached_table_equals_a_fresh_one_under_random_edits(workspace, monkeypatch):
    rng = random.Random(0)
    files = {name: [] for name in ("a.cu", "b.cu", "h.h", "extra.inc")}
    made = []
    table = MacroScan.table
    monkeypatch.setattr(MacroScan, "table", lambda scan: made.append(1) or table(scan))
    edits, tables = 150, set()
    for _ in range(edits):
        lines = rng.choice(list(files.values()))
        if len(lines) > rng.randrange(10):
            lines.pop(rng.randrange(len(lines)))
        else:
            lines.insert(rng.randrange(len(lines) + 1), rng.choice(LINES))
        for name, each in files.items():
            workspace.write(name, "\n".join(each) + "\n")
        cached, fresh = (
            macros_cache.encoded_table(workspace.project(use_cache=use), {})
            for use in (True, False)
        )
        assert cached == fresh
        tables.add(fresh)
    assert len(tables) > 10
    assert len(made) < 1.8 * edits
