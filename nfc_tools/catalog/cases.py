"""What `nfc kernels bench` times: a launcher's call, and the same work in eager PyTorch.

The C++ of a case sees `dtype`, `T`, `rows`, `cols`, `n` (their product), `memory`, and the
[rows, cols] matrices `x`, `dy` and `y`. `v` is a vector of cols, and `sums` a column-sum workspace.
Its Python sees the names that `TORCH_SETUP` makes.
"""

from msgspec import Struct

# An attention head, and the longest sequence.
HEAD_SIZE = 64
TOKENS = 1024


class Case(Struct, frozen=True):
    family: str
    name: str
    call: str
    setup: str = ""
    # What must cross the memory bus at the least: matrices of the dtype, and other bytes for each
    # element of one. Both are 0 where memory is not the limit.
    matrices: int = 0
    other_bytes: int = 0
    eager: str = ""
    eager_setup: str = ""


TORCH_SETUP = f"""
import torch
import torch.nn.functional as F
torch.manual_seed(0)
x, dy = torch.rand(2, rows, cols, dtype=dtype, device=device)
v = torch.rand(cols, dtype=dtype, device=device)
tokens, heads = min(rows, {TOKENS}), cols // {HEAD_SIZE}
"""

COPY = Case(
    "",
    "device-to-device copy",
    "cudaMemcpyAsync(y, x, n * sizeof(T), cudaMemcpyDeviceToDevice, 0)",
    matrices=2,
    eager="dy.copy_(x)",
)


def _with_backward(forward: Case, call: str, matrices: int, inputs: str) -> tuple[Case, Case]:
    """A forward case and its backward one, which runs on what the forward call left."""
    gradient = f"torch.autograd.grad(out, ({inputs},), upstream, retain_graph=True)"
    graph = (
        f"{forward.eager_setup}\n"
        f"for each in ({inputs},): each.requires_grad_()\n"
        f"out = {forward.eager}\n"
        "upstream = torch.rand_like(out)"
    )
    setup = f"{forward.setup} NFC_TRY(memory.status); NFC_TRY({forward.call});"
    name = f"{forward.name} backward"
    return forward, Case(
        forward.family, name, call, setup, matrices, forward.other_bytes, gradient, graph
    )


_ROW_FLOATS = "float *a = memory.values<float>(rows), *b = memory.values<float>(rows);"
_COLUMN_FLOATS = "float *dv = memory.zeros<float>(cols), *dw = memory.zeros<float>(cols);"
_LISTS = """
const std::vector<int64_t> sizes(kTensors, n / kTensors);
const auto weights = pieces<void>(x, n), gradients = pieces<void>(dy, n);
const auto m = pieces<float>(memory.values<float>(n), n);
const auto m2 = pieces<float>(memory.values<float>(n), n);
const int64_t floats = nfc_multi_tensor_workspace_floats(sizes.data(), kTensors);
float *work = memory.zeros<float>(floats), *norms = memory.values<float>(kTensors + 1);
[[maybe_unused]] const NfcAdamOptions adam{1e-3, 0.9, 0.999, 1e-8, 0.01, 1, 10, true};
"""
_TORCH_LISTS = """
weights, gradients = [list(each.flatten().chunk(16)) for each in (x, dy)]
for weight, gradient in zip(weights, gradients): weight.grad = gradient
"""
_STATE = "dtype, weights.data(), nullptr, gradients.data(), m.data()"
_SIZES = "sizes.data(), kTensors"
_ROUTES = """
const NfcMoeShape shape{rows, 1, kExperts, rows / kExperts, cols};
int32_t *slots = memory.zeros<int32_t>(rows), *owners = memory.zeros<int32_t>(rows);
NFC_TRY(nfc_moe_assign(slots, owners, memory.cycle(rows, 0, kExperts), shape, 0));
"""
_TORCH_ROUTES = "slots, gates = torch.randperm(rows, device=device), dy[:, :1].clone()"
_HEADS = f"const int64_t tokens = smaller<int64_t>(rows, {TOKENS}), heads = cols / {HEAD_SIZE};"
_ATTENTION = f"""{_HEADS}
const NfcAttentionConfig config{{
    dtype, 1, tokens, heads, {HEAD_SIZE}, 1, true, true, 1e-5f, 0.1f, 0.1f, 1, 0}};
T *w = memory.values<T>(3 * cols * cols);
void *saved = memory.zeros<char>(nfc_attention_saved_bytes(config));
void *scratch = memory.zeros<char>(nfc_attention_scratch_bytes(config));
"""
_TORCH_ATTENTION = """
layer = torch.nn.MultiheadAttention(cols, heads, 0.1, dtype=dtype, device=device)
layer.requires_grad_(False)
hidden = torch.ones(tokens, tokens, dtype=torch.bool, device=device).triu(1)
def attend(x):
    h = F.layer_norm(x, (cols,), v, v)
    out, _ = layer(h, h, h, need_weights=False, attn_mask=hidden, is_causal=True)
    return F.dropout(out, 0.1) + x
"""
_PAGED = """
const NfcPagedState state{
    memory.zeros<NfcPagedSlot>(256), memory.zeros<int32_t>(256), nullptr, memory.zeros<int32_t>(1),
    memory.zeros<int32_t>(256), memory.zeros<int32_t>(1), memory.zeros<int32_t>(256),
    memory.zeros<int32_t>(256), memory.zeros<int32_t>(256), 256, 1, 1};
"""

CASES = (
    Case(
        "reduce",
        "row sum",
        "nfc_row_sum(dtype, a, x, rows, cols, 0)",
        _ROW_FLOATS,
        matrices=1,
        eager="x.sum(1, dtype=torch.float32)",
    ),
    Case(
        "reduce",
        "column sum",
        "nfc_column_sum(dtype, dv, x, sums, rows, cols, 0)",
        _COLUMN_FLOATS,
        matrices=1,
        eager="x.sum(0, dtype=torch.float32)",
    ),
    *_with_backward(
        Case(
            "softmax",
            "scaled softmax",
            "nfc_softmax_forward(dtype, y, x, rows, cols, 0.125f, 0)",
            matrices=2,
            eager="(x * 0.125).softmax(1)",
        ),
        "nfc_softmax_backward(dtype, x, dy, y, rows, cols, 0.125f, 0)",
        3,
        "x",
    ),
    *_with_backward(
        Case(
            "layer_norm",
            "layer norm",
            "nfc_layer_norm_forward(dtype, y, a, b, x, v, v, rows, cols, 1e-5f, 0)",
            _ROW_FLOATS + _COLUMN_FLOATS,
            matrices=2,
            eager="F.layer_norm(x, (cols,), v, beta)",
            eager_setup="beta = v.clone()",
        ),
        "nfc_layer_norm_backward(dtype, y, dv, dw, dy, x, v, a, b, sums, rows, cols, 0)",
        3,
        "x, v, beta",
    ),
    *_with_backward(
        Case(
            "dropout",
            "bias, dropout, residual",
            "nfc_dropout_forward(dtype, y, mask, x, v, dy, rows, cols, {}, 0.1f, 1, 0, 0)",
            _COLUMN_FLOATS + "uint8_t *mask = memory.zeros<uint8_t>(n);",
            matrices=3,
            other_bytes=1,
            eager="F.dropout(x + v, 0.1) + dy",
        ),
        "nfc_dropout_backward(dtype, y, dv, dy, mask, x, v, sums, rows, cols, {}, 0.1f, 0)",
        2,
        "x, v",
    ),
    *_with_backward(
        Case(
            "bias_gelu",
            "bias, GELU",
            "nfc_bias_gelu_forward(dtype, y, x, v, rows, cols, 0)",
            _COLUMN_FLOATS,
            matrices=2,
            eager="F.gelu(x + v, approximate='tanh')",
        ),
        "nfc_bias_gelu_backward(dtype, y, dv, dy, x, v, sums, rows, cols, 0)",
        3,
        "x, v",
    ),
    *_with_backward(
        Case(
            "cross_entropy",
            "cross entropy",
            "nfc_cross_entropy_forward(dtype, a, b, x, targets, rows, cols, -1, 0.1f, 0)",
            _ROW_FLOATS + "int32_t *targets = memory.cycle(rows, 0, cols);",
            matrices=1,
            eager="F.cross_entropy(x, targets, reduction='none', label_smoothing=0.1)",
            eager_setup="targets = torch.arange(rows, device=device) % cols",
        ),
        "nfc_cross_entropy_backward(dtype, y, a, x, b, targets, rows, cols, -1, 0.1f, 0)",
        2,
        "x",
    ),
    Case(
        "moe",
        "dispatch",
        "nfc_moe_dispatch_forward(dtype, y, x, owners, shape, 0)",
        _ROUTES,
        matrices=2,
        eager="x.index_select(0, slots)",
        eager_setup=_TORCH_ROUTES,
    ),
    *_with_backward(
        Case(
            "moe",
            "combine",
            "nfc_moe_combine_forward(dtype, y, x, a, slots, shape, 0)",
            _ROUTES + _ROW_FLOATS,
            matrices=2,
            eager="x.index_select(0, slots) * gates",
            eager_setup=_TORCH_ROUTES,
        ),
        "nfc_moe_combine_backward(dtype, y, b, dy, x, a, slots, owners, shape, 0)",
        3,
        "x, gates",
    ),
    Case(
        "multi_tensor",
        "scale",
        f"nfc_multi_tensor_scale(dtype, weights.data(), flag, gradients.data(), {_SIZES}, 0.5f, 0)",
        _LISTS + "int32_t *flag = memory.zeros<int32_t>(1);",
        matrices=2,
        eager="torch._foreach_mul(gradients, 0.5)",
        eager_setup=_TORCH_LISTS,
    ),
    Case(
        "multi_tensor",
        "L2 norm",
        f"nfc_multi_tensor_l2_norm(dtype, norms, norms + 1, gradients.data(), {_SIZES}, work, 0)",
        _LISTS,
        matrices=1,
        eager="torch.stack(torch._foreach_norm(gradients)).norm()",
        eager_setup=_TORCH_LISTS,
    ),
    Case(
        "multi_tensor",
        "SGD",
        f"nfc_multi_tensor_sgd({_STATE}, {_SIZES}, {{1e-3f, 0.9f, 0, 0, 1, false, false}}, 0)",
        _LISTS,
        matrices=3,
        other_bytes=8,
        eager="optimiser.step()",
        eager_setup=_TORCH_LISTS + "optimiser = torch.optim.SGD(weights, momentum=0.9)",
    ),
    Case(
        "multi_tensor",
        "AdamW",
        f"nfc_multi_tensor_adam({_STATE}, m2.data(), {_SIZES}, adam, 0)",
        _LISTS,
        matrices=3,
        other_bytes=16,
        eager="optimiser.step()",
        eager_setup=_TORCH_LISTS + "optimiser = torch.optim.AdamW(weights)",
    ),
    Case(
        "multi_tensor",
        "LAMB",
        f"nfc_multi_tensor_lamb({_STATE}, m2.data(), {_SIZES}, adam, norms, 1.0f, work, 0)",
        _LISTS,
        matrices=4,
        other_bytes=24,
    ),
    Case("transform", "add", "nfc_add(dtype, y, x, dy, n, 0)", matrices=3, eager="x + dy"),
    Case(
        "transform",
        "bias, split heads",
        f"nfc_split_heads(dtype, y, x, v, rows / tokens, tokens, 1, heads, {HEAD_SIZE}, 0)",
        _HEADS,
        matrices=2,
        eager=f"(x + v).view(-1, tokens, heads, {HEAD_SIZE}).transpose(1, 2).contiguous()",
    ),
    Case(
        "mul_mat",
        "[rows, cols] by [cols, cols]",
        "nfc_mul_mat_forward(dtype, y, w, x, {cols, cols, rows, 1, 1, 1, 1}, 0)",
        "T *w = memory.values<T>(cols * cols);",
        eager="x @ w.T",
        eager_setup="w = torch.rand(cols, cols, dtype=dtype, device=device)",
    ),
    Case(
        "attention",
        "causal layer, one sequence",
        "nfc_attention_forward(y, saved, scratch, x, nullptr, {w, w, w, w, v, v}, config, 0)",
        _ATTENTION,
        eager="attend(x[:tokens])",
        eager_setup=_TORCH_ATTENTION,
    ),
    Case(
        "packing",
        "remove padding of half the rows",
        "nfc_remove_padding(y, offsets, starts, x, lengths, rows / 8, 8, cols * sizeof(T), 0)",
        "int32_t *offsets = memory.zeros<int32_t>(rows), *starts = memory.zeros<int32_t>(rows);"
        "int32_t *lengths = memory.cycle(rows / 8, 4, 1);",
        matrices=1,
        eager="x[kept]",
        eager_setup="kept = torch.arange(rows, device=device) % 8 < 4",
    ),
    Case("paged_step", "256 slots, none needy", "nfc_paged_step(state, 0)", _PAGED),
)
