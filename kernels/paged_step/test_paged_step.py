"""The block scheduler against a Python model and its invariants, over many seeded steps."""

import numpy as np
import pytest

from nfc_tools.testing import CudaError, assert_close, load, poisoned

kernels = load("paged_step.cu")

FIELDS = "prompt_length generated position prefill prompt_blocks decoder_blocks stopped parked"
SLOT = np.dtype([(name, np.int32) for name in FIELDS.split()])
FIRST_PROMPT_BLOCK = 10_000


def blocks_for(tokens, block_size):
    return -(-tokens // block_size)


class Cache:
    """The scheduler's state, and the host's side of the protocol. Every slot starts finished."""

    def __init__(self, slot_count, width, block_size, pool, seed=0):
        self.rng = np.random.default_rng(seed)
        self.width, self.block_size, self.pool = width, block_size, pool
        self.slots = np.zeros(slot_count, SLOT).view(np.recarray)
        self.slots.stopped = 1
        self.table = np.full((slot_count, width), -1, np.int32)
        self.free, self.parked = self.rng.permutation(pool).tolist(), []
        shape = (3, slot_count, width * block_size)
        self.inputs, self.prompts, self.generated = self.rng.integers(0, 50_000, shape, np.int32)

    def admit(self, index, prompt_length, spare_blocks=0):
        owned = min(blocks_for(prompt_length, self.block_size) + spare_blocks, self.width)
        self.slots[index] = (prompt_length, 0, 0, prompt_length, owned, 0, 0, 0)
        self.table[index] = -1
        self.table[index, :owned] = FIRST_PROMPT_BLOCK + index * self.width + np.arange(owned)

    def generate(self, finish_chance=0.0):
        for slot in self.slots:
            if not slot.stopped:
                slot.generated += 1
                tokens = slot.prompt_length + slot.generated
                slot.stopped = (
                    tokens == self.width * self.block_size or self.rng.random() < finish_chance
                )
                slot.position, slot.prefill = 0 if slot.stopped else tokens - 1, 0

    def finished(self):
        return (self.slots.stopped == 1) & (self.slots.parked == 0)

    def wanted(self, index):
        slot = self.slots[index]
        return max(
            0, blocks_for(slot.prompt_length + slot.generated, self.block_size) - slot.prompt_blocks
        )

    def step(self):
        """Runs the kernel and the model from the same state, and checks the outcome."""
        finished, table = self.finished(), self.table.copy()
        result = run_kernel(self)
        run_model(self)
        assert result["slots"].tolist() == self.slots.tolist()
        assert result["free_blocks"][: result["free_count"].item()].tolist() == self.free
        assert result["parked_slots"][: result["parked_count"].item()].tolist() == self.parked
        assert_close(result["table"], self.table, name="table")
        assert_close(result["inputs"], self.inputs, name="inputs")
        check_invariants(self, finished, table)


def kernel_state(cache):
    free_blocks, parked_slots = poisoned(cache.pool, np.int32), poisoned(len(cache.slots), np.int32)
    free_blocks[: len(cache.free)], parked_slots[: len(cache.parked)] = cache.free, cache.parked
    return {
        "slots": np.array(cache.slots.tolist(), SLOT),
        "table": cache.table.copy(),
        "free_blocks": free_blocks,
        "free_count": np.int32([len(cache.free)]),
        "parked_slots": parked_slots,
        "parked_count": np.int32([len(cache.parked)]),
        "inputs": cache.inputs.copy(),
        "prompts": cache.prompts,
        "generated": cache.generated,
        "slot_count": len(cache.slots),
        "table_width": cache.width,
        "block_size": cache.block_size,
    }


def run_kernel(cache):
    state = kernel_state(cache)
    kernels.nfc_paged_step(state, None)
    return state


def run_model(cache):
    slots, table = cache.slots, cache.table

    def release(index):
        blocks = table[index, slots.prompt_blocks[index] :][: slots.decoder_blocks[index]]
        cache.free += blocks.tolist()
        blocks[:], slots.decoder_blocks[index] = -1, 0

    def take(index):
        table[index, slots.prompt_blocks[index] + slots.decoder_blocks[index]] = cache.free.pop()
        slots.decoder_blocks[index] += 1

    def needy():
        blocks = table[np.arange(len(slots)), slots.position // cache.block_size]
        return np.flatnonzero((slots.stopped == 0) & (slots.position != 0) & (blocks == -1))

    for index in np.flatnonzero(cache.finished()):
        release(index)
    while len(needy()) > len(cache.free):
        victim = int(np.argmax(np.where(slots.stopped, -1, slots.decoder_blocks)))
        release(victim)
        slots.stopped[victim], slots.parked[victim], slots.position[victim] = 1, 1, 0
        cache.parked.append(victim)
    for index in needy():
        take(index)
    while cache.parked and cache.wanted(cache.parked[-1]) <= len(cache.free):
        index = cache.parked.pop()
        for _ in range(cache.wanted(index)):
            take(index)
        slot = slots[index]
        tokens = [
            *cache.prompts[index, : slot.prompt_length],
            *cache.generated[index, : slot.generated],
        ]
        cache.inputs[index, : len(tokens)] = tokens
        slot.stopped, slot.parked, slot.prefill = 0, 0, len(tokens)


def check_invariants(cache, finished_before, table_before):
    slots, table = cache.slots, cache.table
    columns = np.arange(cache.width)
    prompt = columns < slots.prompt_blocks[:, None]
    held = slots.prompt_blocks + slots.decoder_blocks
    decoder = ~prompt & (columns < held[:, None])
    assert sorted([*cache.free, *table[decoder]]) == list(range(cache.pool))
    assert (table[~prompt & ~decoder] == -1).all()
    assert (table[prompt] == table_before[prompt]).all()
    assert (held <= cache.width).all()
    assert not slots.decoder_blocks[slots.stopped == 1].any()
    running = slots.stopped == 0
    assert (np.maximum(slots.position + 1, slots.prefill) <= held * cache.block_size)[running].all()
    assert sorted(cache.parked) == np.flatnonzero(slots.parked).tolist()
    assert cache.finished()[finished_before].all()
    assert not cache.parked or cache.wanted(cache.parked[-1]) > len(cache.free)


# (slots, width, block_size, pool, steps). The last has more slots than the kernel has threads.
@pytest.mark.parametrize(
    "case", [(3, 4, 1, 3, 60), (7, 6, 3, 6, 100), (40, 5, 2, 30, 40), (300, 3, 2, 150, 6)], ids=str
)
@pytest.mark.parametrize("seed", range(2))
def test_many_steps_with_a_scarce_pool(case, seed):
    *sizes, steps = case
    cache = Cache(*sizes, seed=seed)
    preempted = resumed = 0
    for _ in range(steps):
        for index in np.flatnonzero(cache.finished()):
            if cache.rng.random() < 0.7:
                length = cache.rng.integers(1, cache.width * cache.block_size // 2 + 1)
                cache.admit(index, length, spare_blocks=cache.rng.random() < 0.2)
        cache.generate(finish_chance=0.08)
        before = set(cache.parked)
        cache.step()
        preempted += len(set(cache.parked) - before)
        resumed += len(before - set(cache.parked))
    assert preempted > 0
    assert resumed > 0


def test_preemption_ends_when_no_slot_has_a_block_to_give():
    cache = Cache(slot_count=3, width=3, block_size=2, pool=0)
    for index, length in [(1, 2), (2, 2)]:
        cache.admit(index, length)
    cache.generate()
    cache.step()
    assert cache.parked == [1, 2]


def test_a_slot_in_its_last_block_resumes_with_a_whole_row():
    cache = Cache(slot_count=2, width=3, block_size=4, pool=2)
    cache.admit(0, 8)
    cache.admit(1, 4)
    cache.slots[1] = (4, 5, 0, 0, 1, 0, 1, 1)
    cache.parked = [1]
    cache.step()
    assert (cache.slots.decoder_blocks[1], cache.slots.prefill[1]) == (2, 9)
    assert (cache.table[1] >= 0).all()


def test_a_long_slot_resumes_whole():
    cache = Cache(slot_count=1, width=600, block_size=1, pool=300)
    cache.admit(0, 270)
    cache.slots[0] = (270, 300, 0, 0, 270, 0, 1, 1)
    cache.parked = [0]
    cache.step()
    assert cache.free == cache.parked == []


def test_a_slot_that_the_host_let_overrun_its_row_gets_no_block():
    cache = Cache(slot_count=2, width=1, block_size=2, pool=1)
    cache.admit(0, 2)
    cache.slots.position[0] = 2
    assert_close(run_kernel(cache)["table"], cache.table)


def test_no_slots():
    cache = Cache(slot_count=0, width=2, block_size=2, pool=3)
    assert run_kernel(cache)["free_count"] == 3


@pytest.mark.parametrize(
    "change",
    [
        {"slot_count": -1},
        {"table_width": 0},
        {"block_size": 0},
        {"block_size": 2**30},
        {"table": None},
        {"free_count": None},
    ],
    ids=str,
)
def test_bad_arguments_are_refused(change):
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        kernels.nfc_paged_step(kernel_state(Cache(2, 2, 2, 2)) | change, None)
