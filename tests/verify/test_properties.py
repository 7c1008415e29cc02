"""Seeded edits of real kernels: none that changes behaviour passes, and harmless ones do.

Few edits are compiled by default. For a large run, on the shipped kernels or on another folder
(whose nfc.toml may give options, and exclude the files that are not to be edited):

    NFC_VERIFY_EDITS=300 [NFC_VERIFY_FOLDER=...] pytest -s tests/verify/test_properties.py
"""

import os
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from nfc_tools.project.revisions import Change, Revision
from nfc_tools.source.tokens import Tokens, closing, is_name
from nfc_tools.verify import comparisons, stage
from nfc_tools.verify.comparisons import Comparison
from nfc_tools.verify.outline import Outline

FOLDER = Path(os.environ.get("NFC_VERIFY_FOLDER", Path(__file__).parents[2] / "kernels"))
LARGE_RUN = int(os.environ.get("NFC_VERIFY_EDITS", 0))

OPERATORS = {b"+": b"-", b"-": b"+", b"/": b"*", b"%": b"/", b"==": b"!=", b"!=": b"=="}
OPERATORS |= {b">=": b"<", b"<=": b">", b"+=": b"-=", b"*=": b"+=", b"||": b"&&"}
BARRIERS = (b"__syncthreads", b"__syncwarp", b"__threadfence")
# Each source gets these, so that it has every kind of code that an edit can hide in.
PLANTED = b"""
#define PLANTED_TEXT(x) #x
#define PLANTED_SCALE(x) ((x) * 1234)
const char *planted_text() { return PLANTED_TEXT(a+b); }
__host__ __device__ int planted_sides(int x) {
#ifndef __CUDA_ARCH__
  x ^= 4321;
#endif
  return PLANTED_SCALE(x);
}
__global__ void planted_exchange(int *x) {
  __shared__ int seen;
  if (threadIdx.x == 0)
    seen = *x;
  __syncthreads();
  x[threadIdx.x] = seen;
}
"""


def replaced(tokens, changes):
    text = tokens.text
    for index, word in sorted(changes.items(), reverse=True):
        text = text[: tokens.starts[index]] + word + text[tokens.ends[index] :]
    return text


def functions(tokens):
    return [item for item in Outline(tokens).items if item.kind == "function"]


def in_bodies(tokens):
    """Tokens of statements. A `static_assert` that still holds changes no behaviour."""
    checks = (at for at, word in enumerate(tokens.words) if word == b"static_assert")
    unchecked = {index for at in checks for index in range(at, closing(tokens.words, at + 1))}
    return [
        at
        for item in functions(tokens)
        for at in item.indices
        if at > item.body and at not in unchecked
    ]


def one_token(choose):
    def edit(tokens, rng):
        options = [
            (at, word) for at in in_bodies(tokens) if (word := choose(tokens.words[at])) is not None
        ]
        return replaced(tokens, dict([rng.choice(options)])) if options else None

    return edit


def planted(old, new):
    return lambda tokens, rng: tokens.text.replace(old, new(rng)) if old in tokens.text else None


def other_number(word):
    number = re.fullmatch(rb"(\d+)(\.\d*f?|u?)", word)
    return b"%d%b" % (int(number[1]) * 2 + 1, number[2]) if number else None


def between_tokens(fillers):
    def edit(tokens, rng):
        spaced = [at for at in range(len(tokens)) if tokens.gap(at) and not tokens.directive_at(at)]
        chosen = rng.sample(spaced, min(len(spaced), 20))
        return replaced(tokens, {at: rng.choice(fillers) + tokens.words[at] for at in chosen})

    return edit


def rename(tokens, rng):
    words = tokens.words
    declared = [
        (item, words[at])
        for item in functions(tokens)
        for at in item.indices
        if at > item.body
        and words[at - 1] in (b"int", b"float", b"auto", b"bool", b"int64_t", b"size_t", b"T")
        and is_name(words[at])
        and words[at + 1] in (b"=", b"[", b";")
    ]
    if not declared:
        return None
    item, name = rng.choice(declared)
    uses = (
        at for at in item.indices if words[at] == name and words[at - 1] not in (b".", b"->", b"::")
    )
    return replaced(tokens, dict.fromkeys(uses, name + b"_renamed"))


CHANGING = {
    "operator": one_token(OPERATORS.get),
    "constant": one_token(other_number),
    "barrier": one_token(lambda word: b"void" if word in BARRIERS else None),
    "host-only branch": planted(b"^= 4321", lambda rng: b"^= %d" % rng.randrange(1, 999)),
    "macro": planted(b"* 1234", lambda rng: b"* %d" % rng.randrange(2, 999)),
    "stringified argument": planted(b"(a+b)", lambda rng: rng.choice([b"(a +b)", b"(a+\nb)"])),
}
HARMLESS = {
    "layout": between_tokens([b"\n", b"\t ", b"\\\n ", b"\r\n\r\n"]),
    "comment": between_tokens([b"/* why */", b"// why\n", b"/* two\nlines */"]),
    "rename": rename,
}


@pytest.fixture
def judge(workspace):
    shutil.copytree(
        FOLDER, workspace.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", "*.pyc")
    )
    for source in workspace.root.rglob("*.cu"):
        source.write_bytes(source.read_bytes() + PLANTED)
    commit = workspace.commit()
    project = workspace.project()
    store = comparisons.open_store(project)
    base = Revision.of_commit(store, commit)
    # A header costs a compile of each of its includers.
    suffixes = (".cu", ".cuh") if LARGE_RUN else (".cu",)
    files = [file.path for file in project.sources if file.path.suffix in suffixes]
    files = sorted(files, key=lambda path: path.stat().st_size)
    texts = {str(path.relative_to(workspace.root)): Tokens(path.read_bytes()) for path in files}

    def run(kinds, number, *, compiles):
        rng = random.Random(3)
        paths = list(texts) if LARGE_RUN or not compiles else list(texts)[:6]
        # Small files compile sooner.
        weights = [(1 if path.endswith(".cu") else 0.05) / len(texts[path]) for path in paths]
        edits = {}
        for attempt in range(number * 20):
            kind = kinds[attempt % len(kinds)]
            [path] = rng.choices(paths, weights)
            if len(edits) < number and (text := (CHANGING | HARMLESS)[kind](texts[path], rng)):
                edits[Change(path, path, base.files[path], store.add(text))] = kind
        assert len(edits) == number
        verdicts = []
        # In batches, so that a large run shows its progress.
        for start in range(0, number, 20 if compiles else number):
            batch = list(edits)[start : start + (20 if compiles else number)]
            pairs = [Comparison(edits[each], base, base.after([each]), [each]) for each in batch]
            found = stage.run(project, store, pairs, compiles=compiles)[1]
            for change, verdict in zip(batch, found, strict=True):
                if compiles and verdict.verdict != (
                    "same" if verdict.title in HARMLESS else "changed"
                ):
                    lines = store.read(change.new.id).split(b"\n")
                    edited = [line for line in lines if line not in texts[change.path].text]
                    print(verdict.verdict, change.path, verdict.reason, edited[:1])
            verdicts += found
            print(
                len(verdicts), dict(Counter(f"{each.title}: {each.verdict}" for each in verdicts))
            )
        return verdicts

    return run


def proven_share(verdicts):
    return sum(each.verdict == "same" for each in verdicts) / len(verdicts)


def test_tokens_prove_no_change_of_behaviour(judge):
    assert proven_share(judge(list(CHANGING), 300, compiles=False)) == 0


def test_tokens_prove_layout_and_comments(judge):
    assert proven_share(judge(["layout", "comment"], 100, compiles=False)) >= 0.95


def test_generated_code_proves_no_change_of_behaviour(judge):
    kinds = [*CHANGING, *["operator", "constant"] * 3] if LARGE_RUN else list(CHANGING)
    assert proven_share(judge(kinds, LARGE_RUN or 6, compiles=True)) == 0


def test_harmless_edits_are_proven(judge):
    assert proven_share(judge(list(HARMLESS), LARGE_RUN or 9, compiles=True)) >= 0.95
