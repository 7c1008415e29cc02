"""An index or a size is computed in 32 bits, and wraps on large tensors.

The rule warns where the code shows that 64 bits were meant: the product is widened only after it
has been computed, a product like it is widened elsewhere, or a factor was cut down from 64 bits. It
also warns where the launcher's own checks let the product wrap. Any other product of runtime sizes
that offsets global memory is advice.

Products that checks in the function or its launcher keep below 2^31 are not reported. `--fix`
widens a product that is assigned straight to a 64-bit variable.

Wrong:

```cuda
__global__ void clear_rows(float* data, int width) {
  int row = blockIdx.x;
  size_t start = row * width;  // <- here
  for (int c = threadIdx.x; c < width; c += blockDim.x) data[start + c] = 0.f;
}
```

Right:

```cuda
__global__ void clear_rows(float* data, int width) {
  int row = blockIdx.x;
  size_t start = static_cast<size_t>(row) * width;
  for (int c = threadIdx.x; c < width; c += blockDim.x) data[start + c] = 0.f;
}
```
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import permutations
from math import prod

from nfc_tools.lint.analysis.algebra import compared
from nfc_tools.lint.analysis.events import (
    Branch,
    Declared,
    Division,
    Invocation,
    KernelLaunch,
    Narrowing,
    Product,
    space_of,
)
from nfc_tools.lint.analysis.naming import FEW_ROWS, is_few
from nfc_tools.lint.analysis.promises import fits_an_index, is_validated, vouches
from nfc_tools.lint.analysis.ranges import INT_MAX
from nfc_tools.lint.analysis.shapes import names_of, scale_within, sizes_in, wide_arguments
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    ONE,
    RUNTIME,
    TRIP,
    Term,
    atoms_of,
    flags_of,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Edit, Fault, File, called_from, span_of
from nfc_tools.report.finding import Severity
from nfc_tools.source.model import Binary, Function, Node, Variable

# The large factors of each part of a product.
Large = list[list[Term]]

_HELP = "cast the first factor to a 64-bit type"
_SMALL = 4096
_WIDE_ROW = 1024
_MAX_SIBLINGS = 32
# What makes a factor run over a whole tensor, and not just count one of its extents.
_SPREAD = BLOCK | DATA | TRIP
_MEMORY_CALL = re.compile(r"alloc|mem(?:cpy|set)", re.IGNORECASE)
_LENGTH = re.compile(r"seq|token|rows|sample|length|^t$", re.IGNORECASE)
_BATCH = re.compile(r"batch|^b$", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"slot|block|page|token|row|ids|indices|offset", re.IGNORECASE)
_WIDE_TYPE = re.compile(r"(?:const\s+)?((?:std::)?\w+_t|(?:unsigned |long )*long)\s")


def check(trace: Trace) -> Iterator[Fault]:
    narrow = [each for each in trace.all(Product) if each.size == 4 and each.term.flags & RUNTIME]
    # `a * b * c` is one fault, which its last multiplication stands for.
    inner = {each for product in narrow for each in product.left.products + product.right.products}
    evidence = _Evidence(trace)
    limits = evidence.limits
    reported = set()
    for product in (each for each in narrow if each not in inner):
        is_global = product.offsets is not None and space_of(product.offsets) == "global"
        matters = product.widened_at or is_global or product.is_divided or product.term in limits
        matters = matters or (vouches(trace) and product.term in evidence.widened_by_launcher)
        if matters and _may_wrap(trace, product) and (fault := evidence.fault(product, is_global)):
            # Of the products that one sign points to, the first is enough to show the fault.
            cause = product.widened_at or (fault.notes[0][0] if fault.notes else product.node)
            key = (cause, fault.severity)
            if key not in reported:
                reported.add(key)
                yield fault


class _Evidence:
    """The signs in one function that a product was meant to have 64 bits."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.limits = {side for loop in trace.strided_loops for side in loop.condition.args}

    def fault(self, product: Product, is_global: bool) -> Fault | None:
        trace = self._trace
        monomials = [self._large_factors(product, atoms) for atoms in product.term.parts]
        is_scaled = bool(product.widened_at) and (
            self._is_wide_row(product) or self._is_thread_number(product)
        )
        sizes = {atom for large in monomials for atom in large if not atom.flags & _SPREAD}
        is_scaled = is_scaled or self._splits_work(product)
        if (_factors(monomials) < 2 and not is_scaled) or (
            sizes and fits_an_index(product, sizes_in(*sizes), _degree(product.term))
        ):
            return None
        message = f"{trace.file.quote(product.node)} is computed in 32 bits"
        if not product.widened_at:
            return self._never_widened(product, monomials, message, is_global)
        is_split = getattr(product.widened_at, "operator", "") in ("/", "%")
        variable = None if is_split else self._wide_variables.get(product.widened_at)
        is_meant = self._is_wide_offset if trace.on_device else self._is_wide_size
        return Fault(
            product.node,
            f"{message}, and only then widened to 64",
            _HELP,
            called_from(product),
            "warning" if is_meant(product, monomials, variable) else "advice",
            _widening(trace.file, product.node, variable) if variable else None,
            self._cause(monomials),
        )

    def _is_wide_offset(self, product: Product, monomials: Large, held: Variable | None) -> bool:
        factors = _factors(monomials)
        is_volume = factors > 2 and vouches(self._trace)
        if vouches(self._trace) and (factors > 2 or held) and not _is_spread(monomials):
            return True
        is_large = _is_spread(monomials) or self._is_wide_row(product) or (held and factors != 2)
        # An author who widened one part of a sum has weighed the others.
        is_weighed = product.is_beside_wide and not is_volume and not self._is_looked_up(product)
        is_chance = product.is_widened_by_chance or self._is_row_number(product)
        return bool(is_large) and not is_weighed and not is_chance

    def _is_wide_size(self, product: Product, monomials: Large, held: Variable | None) -> bool:
        trace = self._trace
        is_large = _factors(monomials) > 2 or vouches(trace)
        is_checked = is_validated(trace, product, product.term)
        is_promised = is_large and is_checked
        # A layer's weights are a product of extents too, but do not grow with the data.
        names = names_of(trace, sizes_in(product.term))
        extents = (_LENGTH, _BATCH) if _degree(product.term) > 2 else (_LENGTH,)
        is_data = any(each.search(name) for each in extents for name in names)
        is_meant = is_data or is_checked
        return (
            bool(is_promised or (held and is_meant))
            and not product.is_row
            and self._sizes_memory(product)
        )

    def _never_widened(
        self, product: Product, monomials: Large, message: str, is_global: bool
    ) -> Fault:
        trace, is_spread = self._trace, _is_spread(monomials)
        for factor in (product.left, product.right) if is_global and is_spread else ():
            if sibling := self._widened.get((product.context.function, factor.term)):
                return Fault(
                    product.node,
                    message,
                    _HELP,
                    ((sibling, "here it is widened first"),),
                    cause=self._cause(monomials),
                )
            cut = factor.narrowing
            if cut and cut.how != "cast" and self._is_wide_index(cut):
                note = (cut.node, "a 64-bit index is cut to 32 bits here")
                return Fault(product.node, message, "keep the index in a 64-bit type", (note,))
        if is_global and (sibling := self._widened_alike(product, monomials)):
            note = (sibling, "a product of the same size is widened first here")
            return Fault(product.node, message, _HELP, (note,), cause=self._cause(monomials))
        if sibling := self.widened_by_launcher.get(product.term):
            return Fault(product.node, message, _HELP, ((sibling, "here it has 64 bits"),))
        is_promised = self._passes_checks(monomials) or (is_global and self._has_wide_twin(product))
        is_likely = self._splits_work(product) or (is_spread and is_promised)
        if vouches(trace) and (is_global or product.term in self.limits):
            # With 64 bits nowhere, the code may be meant for small tensors alone.
            parts = zip(product.term.parts, monomials, strict=True)
            is_by_row = any(
                len(large) > 1 and flags_of(atoms) & (BLOCK | DATA) for atoms, large in parts
            )
            is_likely |= _factors(monomials) > 2 or (is_by_row and self._uses_wide_indices)
        severity: Severity = "warning" if is_likely else "advice"
        return Fault(
            product.node,
            f"{message}, and wraps past 2^31",
            _HELP,
            severity=severity,
            cause=self._cause(monomials) if is_likely else None,
        )

    def _widened_alike(self, product: Product, monomials: Large) -> Node | None:
        """A product in the same function that is cast to 64 bits, and is no larger."""
        largest = max(monomials, key=len)
        if any(
            FEW_ROWS.search(self._trace.names.get(atom, ""))
            for atom in largest
            if atom.op == "block"
        ):
            return None
        sizes = {atom for atom in largest if not atom.flags & _SPREAD}
        if not (flags_of(largest) & (BLOCK | DATA) if self._trace.on_device else len(largest) > 2):
            return None
        for wide in self._cast_products[product.context.function][:_MAX_SIBLINGS]:
            for atoms in wide.term.parts:
                own = {atom for atom in atoms if atom.flags & RUNTIME and not atom.flags & _SPREAD}
                if len(atoms) > 1 and own and own == sizes & own and len(own) >= min(len(sizes), 2):
                    return wide.node
        return None

    @cached_property
    def _cast_products(self) -> dict[Function, list[Product]]:
        found = defaultdict(list)
        for each in self._wide_products.values():
            if each.left.is_widened or each.right.is_widened:
                found[each.context.function].append(each)
        return found

    def _cause(self, monomials: Large) -> Hashable:
        """The index that needs 64 bits. Declaring it so mends all of its products."""
        atoms = frozenset(
            atom for large in monomials for atom in large if atom.flags & (BLOCK | DATA)
        )
        return (self._trace.function, atoms) if atoms else None

    def _is_wide_index(self, cut: Narrowing) -> bool:
        """Frameworks keep all tables in 64 bits, so one of coordinates shows no intent."""
        term = cut.value.term
        if term.op == "load":
            return bool(_ROW_NUMBER.search(self._trace.file.text(cut.node)))
        return bool(term.flags & (BLOCK | TRIP))

    def _splits_work(self, product: Product) -> bool:
        """`blockIdx.x * work / gridDim.x` wraps long before its result would."""
        is_by_block = product in self._shared_out and bool(product.term.flags & BLOCK)
        return is_by_block and not all(is_few(self._trace, each) for each in sizes_in(product.term))

    @cached_property
    def _shared_out(self) -> set[Product]:
        divisions = (
            each for each in self._trace.all(Division) if each.divisor.term.op == "grid_size"
        )
        return {product for each in divisions for product in each.dividend.products}

    def _has_wide_twin(self, product: Product) -> bool:
        """Whether the index meets a 64-bit stride elsewhere, and the launcher takes any size."""
        launch = self._trace.launch
        if launch is None or not is_validated(self._trace, launch, product.term):
            return False
        indices = {each.term for each in (product.left, product.right) if each.term.flags & BLOCK}
        return not indices.isdisjoint(self._strided)

    @cached_property
    def _strided(self) -> set[Term]:
        """What a runtime stride multiplies in 64 bits."""
        pairs = (
            pair
            for each in self._wide_products.values()
            for pair in permutations((each.left, each.right))
        )
        return {row.term for row, stride in pairs if stride.term.flags & RUNTIME}

    def _passes_checks(self, monomials: Large) -> bool:
        """Whether the launcher limits a factor, and so vouches for a range in which this wraps."""
        launch = self._trace.launch
        sizes = (atom for large in monomials for atom in large if not atom.flags & _SPREAD)
        return launch is not None and any(
            is_validated(self._trace, launch, size)
            and self._trace.ranges(launch).most(size) < INT_MAX // 2
            for size in sizes
        )

    @cached_property
    def widened_by_launcher(self) -> dict[Term, Node]:
        trace = self._trace
        host = trace.runs.launchers.get(trace.launch, trace if vouches(trace) else None)
        products = [each for each in host.all(Product) if each.size == 8] if host else []
        return {each.term: each.node for each in products if each.left.is_widened}

    def _large_factors(self, product: Product, atoms: tuple[Term, ...]) -> list[Term]:
        """`i / n * n` and `i % n` are no larger than what they came from."""
        divisors = {part for atom in atoms if atom.op == "/" for part in atoms_of(atom.args[1])}
        sizes = {
            atom: self._trace.ranges(product).most(atom)
            for atom in atoms
            if atom.flags & (RUNTIME | TRIP) and atom.op not in ("%", "grid_size")
            if atom not in divisors and not is_few(self._trace, atom)
        }
        # Extents that are each limited may still be large together.
        is_large = (
            prod(n for atom, n in sizes.items() if n <= _SMALL and atom.flags == RUNTIME)
            > 64 * _SMALL
        )
        return [atom for atom in atoms if atom in sizes and (sizes[atom] > _SMALL or is_large)]

    def _is_looked_up(self, product: Product) -> bool:
        """An index from memory can be anything, unless it is called an expert or the like."""
        is_named_few = FEW_ROWS.search(self._trace.file.text(product.node))
        return bool(product.term.flags & DATA) and not is_named_few

    def _is_row_number(self, product: Product) -> bool:
        """A row number that is then multiplied by a 64-bit stride is fine in 32 bits."""
        return product.is_row or any(scale_within(row, product.term) for row in self._strided)

    def _is_wide_row(self, product: Product) -> bool:
        """A row's number times a width that is limited, but to thousands."""
        for atoms, coefficient in product.term.parts.items():
            rows = [atom for atom in self._large_factors(product, atoms) if atom.flags & _SPREAD]
            others = [atom for atom in atoms if atom not in rows]
            width = coefficient * prod(map(self._trace.ranges(product).most, others))
            if rows and width >= _WIDE_ROW and self._is_looked_up(product) and not others:
                return True
            if rows and width >= _WIDE_ROW and vouches(self._trace) and flags_of(others) == RUNTIME:
                return True
        return False

    def _is_thread_number(self, product: Product) -> bool:
        """`blockIdx.x * blockDim.x`, with one thread for each element of a 64-bit count."""
        has_block = any(atom.op == "block" for atom in atoms_of(product.term))
        return has_block and any(scale_within(each, product.term) for each in self._wide_indices)

    def _sizes_memory(self, product: Product) -> bool:
        return any(scale_within(term, product.term) for term in self._memory_sizes)

    @cached_property
    def _memory_sizes(self) -> list[Term]:
        calls = (each for each in self._trace.all(Invocation) if _MEMORY_CALL.search(each.name))
        values = [value for call in calls for value in call.arguments]
        values += [value for each in self._trace.all(KernelLaunch) for value in each.arguments]
        return [term for term in walk(*(value.term for value in values)) if term.op == "sum"]

    @cached_property
    def _uses_wide_indices(self) -> bool:
        traces = (self._trace, self._trace.runs.launchers.get(self._trace.launch, self._trace))
        kinds = (each.variable.type for trace in traces for each in trace.all(Declared))
        return bool(self._wide_products) or any(k.kind == "int" and k.size == 8 for k in kinds)

    @cached_property
    def _wide_products(self) -> dict[Node, Product]:
        return {each.node: each for each in self._trace.all(Product) if each.size == 8}

    @cached_property
    def _widened(self) -> dict[tuple[Function, Term], Node]:
        """The indices that are cast to 64 bits for some product."""
        return {
            (product.context.function, factor.term): product.node
            for product in self._wide_products.values()
            if self._trace.on_device and (product.left.is_widened or product.right.is_widened)
            for factor in (product.left, product.right)
            if factor.term.flags & _SPREAD
        }

    @cached_property
    def _wide_variables(self) -> dict[Node | None, Variable]:
        """By their initialisers."""
        variables = (event.variable for event in self._trace.all(Declared))
        return {each.initializer: each for each in variables if each.type.size == 8}

    @cached_property
    def _wide_indices(self) -> list[Term]:
        """What is compared with a 64-bit argument, in a flat grid that no loop keeps small."""
        trace = self._trace
        grid = trace.launch.grid[1:] if trace.launch else ()
        is_flat = all(extent is ONE for extent in (*trace.block[1:], *grid))
        counts = wide_arguments(trace) if is_flat and not trace.strided_loops else set()
        sides = compared(branch.condition for branch in trace.all(Branch))
        return [index for index, limit in sides if limit in counts]


def _factors(monomials: Large) -> int:
    return max(map(len, monomials))


def _degree(term: Term) -> int:
    """How many runtime factors it has, large or not."""
    return max(
        sum(bool(atom.flags & (RUNTIME | TRIP)) and atom.op != "/" for atom in atoms)
        for atoms in term.parts
    )


def _is_spread(monomials: Large) -> bool:
    return any(len(large) > 1 and flags_of(large) & _SPREAD for large in monomials)


def _may_wrap(trace: Trace, product: Product) -> bool:
    is_unsigned = any("unsigned" in each.type.name for each in (product.left, product.right))
    return trace.ranges(product).most(product.term) > (2 * INT_MAX + 1 if is_unsigned else INT_MAX)


def _widening(file: File, product: Node, variable: Variable) -> Edit | None:
    """Casts the first factor of `T x = a * b`, where the source reads just so."""
    while isinstance(product, Binary) and getattr(product.left, "operator", "") == "*":
        product = product.left
    written = _WIDE_TYPE.match(file.text(variable))
    if not written or not isinstance(product, Binary):
        return None
    factor, text = file.text(product.left), file.text(product)
    is_plain = re.fullmatch(r"[\w.]+", factor) and text.removeprefix(factor).lstrip()[:1] == "*"
    # An unsigned type would change what a negative factor gives, once it is divided or compared.
    is_sum = re.fullmatch(r"[^/%<>?]*", file.text(variable).partition("=")[2])
    span = span_of(product.left)
    edit = Edit(span.start, span.end, f"static_cast<{written[1]}>({factor})")
    return edit if is_plain and is_sum and span_of(variable).start < span.start else None
