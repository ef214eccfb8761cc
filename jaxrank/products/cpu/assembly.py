"""The kernel for a sweep's formula, in LLVM's assembly language. Numba would take a second each.

Its buffers are the sizes (parts, nodes, and nodes in a part), the operands, the results, and room
for each part's reductions. Every value is a vector with a lane for each column of a few rows.
"""

from collections.abc import Callable, Mapping

import numpy as np

from jaxrank.products.cpu.formulas import Formula, Value
from jaxrank.products.cpu.instructions import ENTRY, INSTRUCTIONS, REDUCTIONS, TYPES

LANES = 32  # Narrow rows are taken together, until they fill about this many.

Registers = Mapping[int, str]  # The name of each value, by its place in the formula.


def sweep(formula: Formula) -> str:
    """A function in the form that `xla.py` describes."""
    code = _Writer(formula)
    parts, nodes, part_size = (code.size(i) for i in range(3))
    code.write(f"br i1 {code.let('icmp slt i64 %part, 0')}, label %finish, label %work")

    code.label("work")
    first = code.let(f"mul i64 %part, {part_size}")
    end = code.let(f"add i64 {first}, {part_size}")
    end = code.let(f"call i64 @llvm.smin(i64 {end}, i64 {nodes})")
    together = 1 << (max(LANES // formula.width, 1).bit_length() - 1)
    middle = code.let(f"and i64 {end}, {-together}")
    totals = code.halved(code.rows(first, middle, together, code.no_totals()), together)
    if together > 1:
        totals = code.rows(middle, end, 1, totals)
    for place, total in totals.items():
        code.write(f"store {code.type(place)} {total}, ptr {code.slot(place, '%part')}, align 1")
    code.write("ret i64 1")

    code.label("finish")
    code.columns(code.loop("0", parts, 1, code.no_totals(), code.add_part))
    code.write("ret i64 0")
    return "\n".join([f"define i64 @{ENTRY}(ptr %buffers, i64 %part) {{", *code.lines, "}"])


class _Writer:
    """Lines of code. `together` is always the number of rows that a vector holds."""

    def __init__(self, formula: Formula) -> None:
        self.formula, self.values, self.width = formula, formula.values, formula.width
        self.lines, self.block = ["start:"], "start"
        operands = sum(value.operation == "operand" for value in self.values)
        buffers = range(operands + len(formula.results) + 2)
        self.sizes, *arrays, self.slots = (
            self.let(f"load ptr, ptr {self.at('ptr', '%buffers', i)}") for i in buffers
        )
        self.operands = arrays[:operands]
        self.results = list(zip(formula.results, arrays[operands:], strict=True))

    def rows(self, first: str, end: str, together: int, totals: Registers) -> Registers:
        """Write those rows of the results, and add them to the totals."""
        early = self.compute(lambda x: not x.per_node and not x.is_late, {}, together)

        def body(row: str, totals: Registers) -> Registers:
            known = self.compute(lambda x: x.per_node, early, together, row)
            for place, array in self.results:
                if self.values[place].per_node:
                    self.store(place, known[place], array, together, row)
            return {
                place: self.combine(place, total, known[self.values[place].inputs[0]], together)
                for place, total in totals.items()
            }

        return self.loop(first, end, together, totals, body)

    def columns(self, totals: Registers) -> None:
        """Write the results that have no rows, once the totals are known."""
        known = self.compute(lambda x: not x.per_node, totals, 1)
        for place, array in self.results:
            if not self.values[place].per_node:
                self.store(place, known[place], array, 1, "0")

    def loop(
        self,
        first: str,
        end: str,
        together: int,
        totals: Registers,
        body: Callable[[str, Registers], Registers],
    ) -> Registers:
        """Carry the totals through `body`, for an index from `first` in steps of `together`."""
        before, name = self.block, f"loop{len(self.lines)}"
        index, carried = f"%{name}.index", {place: f"%{name}.{place}" for place in totals}
        self.write(f"br label %{name}")
        self.label(name)
        starts = [(index, "i64", first)]
        starts += [(carried[at], self.type(at, together), x) for at, x in totals.items()]
        for own, kind, start in starts:
            self.write(f"{own} = phi {kind} [{start}, %{before}], [{own}.next, %{name}.body]")
        more = self.let(f"icmp slt i64 {index}, {end}")
        self.write(f"br i1 {more}, label %{name}.body, label %{name}.end")
        self.label(f"{name}.body")
        for place, total in body(index, carried).items():
            kind = self.type(place, together)
            self.write(f"{carried[place]}.next = bitcast {kind} {total} to {kind}")
        self.write(f"{index}.next = add i64 {index}, {together}")
        self.write(f"br label %{name}")
        self.label(f"{name}.end")
        return carried

    def compute(
        self, is_wanted: Callable[[Value], bool], given: Registers, together: int, row: str = "0"
    ) -> Registers:
        known = dict(given)
        for place, value in enumerate(self.values):
            if place in known or not is_wanted(value):
                continue
            inputs, result = [known[i] for i in value.inputs], self.type(place, together)
            if value.operation == "same":
                known[place] = inputs[0]
            elif value.operation == "operand":
                known[place] = self.load(place, together, row)
            elif value.operation == "constant":
                whole = "i1" if value.dtype == "bool" else f"i{8 * np.dtype(value.dtype).itemsize}"
                number = f"<{together * self.width} x {whole}> splat ({whole} {value.bits})"
                known[place] = self.let(f"bitcast {number} to {result}")
            else:
                first = value.inputs[0]
                form = INSTRUCTIONS[value.operation][np.dtype(self.values[first].dtype).kind]
                text = form.format(*inputs, type=self.type(first, together), result=result)
                known[place] = self.let(text)
        return known

    def load(self, place: int, together: int, row: str) -> str:
        """An operand, repeated in whichever direction it is short."""
        value = self.values[place]
        rows, stored, address = self.stored(value, self.operands[place], together, row)
        kind = f"<{rows * value.width} x {stored}>"
        loaded = self.let(f"load {kind}, ptr {address}, align 1")
        grid = np.arange(rows * value.width).reshape(rows, -1)
        lanes = self.pick(kind, loaded, np.broadcast_to(grid, (together, self.width)))
        if value.dtype != "bool":
            return lanes
        return self.let(f"icmp ne <{together * self.width} x i8> {lanes}, zeroinitializer")

    def store(self, place: int, lanes: str, array: str, together: int, row: str) -> None:
        value = self.values[place]
        rows, stored, address = self.stored(value, array, together, row)
        kind = f"<{together * self.width} x {stored}>"
        if value.dtype == "bool":
            lanes = self.let(f"zext {self.type(place, together)} {lanes} to {kind}")
        grid = np.arange(rows * self.width).reshape(rows, -1)[:, : value.width]
        lanes = self.pick(kind, lanes, grid)
        self.write(f"store <{grid.size} x {stored}> {lanes}, ptr {address}, align 1")

    def stored(self, value: Value, array: str, together: int, row: str) -> tuple[int, str, str]:
        """How many rows of it to move, its type in memory, and where they begin."""
        kind = "i8" if value.dtype == "bool" else TYPES[value.dtype]
        if not value.per_node:
            return 1, kind, array
        return together, kind, self.at(f"[{value.width} x {kind}]", array, row)

    def no_totals(self) -> Registers:
        values = {place: self.values[place] for place in self.formula.reductions}
        return {
            place: f"splat ({TYPES[value.dtype]} {REDUCTIONS[value.operation][1]})"
            for place, value in values.items()
        }

    def halved(self, totals: Registers, together: int) -> Registers:
        """From the totals of several rows to those of one."""
        if together == 1:
            return totals
        halves, joined = np.arange(together * self.width).reshape(2, -1), {}
        for place, total in totals.items():
            low, high = (self.pick(self.type(place, together), total, half) for half in halves)
            joined[place] = self.combine(place, low, high, together // 2)
        return self.halved(joined, together // 2)

    def add_part(self, part: str, totals: Registers) -> Registers:
        def own(place: int) -> str:
            return self.let(f"load {self.type(place)}, ptr {self.slot(place, part)}, align 1")

        return {place: self.combine(place, total, own(place), 1) for place, total in totals.items()}

    def combine(self, place: int, total: str, more: str, together: int) -> str:
        form = INSTRUCTIONS[REDUCTIONS[self.values[place].operation][0]]["f"]
        return self.let(form.format(total, more, type=self.type(place, together)))

    def slot(self, place: int, part: str) -> str:
        """Where a part keeps its share of one reduction."""
        reductions, row = self.formula.reductions, f"[{self.width} x i64]"
        own = self.at(f"[{len(reductions)} x {row}]", self.slots, part)
        return self.at(row, own, reductions.index(place))

    def size(self, index: int) -> str:
        narrow = self.let(f"load i32, ptr {self.at('i32', self.sizes, index)}")
        return self.let(f"zext i32 {narrow} to i64")

    def pick(self, kind: str, vector: str, lanes: np.ndarray) -> str:
        chosen = [f"i32 {lane}" for lane in lanes.flat]
        mask = f"<{len(chosen)} x i32> <{', '.join(chosen)}>"
        return self.let(f"shufflevector {kind} {vector}, {kind} poison, {mask}")

    def at(self, kind: str, array: str, index: int | str) -> str:
        return self.let(f"getelementptr {kind}, ptr {array}, i64 {index}")

    def type(self, place: int, together: int = 1) -> str:
        return f"<{together * self.width} x {TYPES[self.values[place].dtype]}>"

    def label(self, name: str) -> None:
        self.block = name
        self.write(f"{name}:")

    def let(self, instruction: str) -> str:
        self.write(f"%x{len(self.lines)} = {instruction}")
        return f"%x{len(self.lines) - 1}"

    def write(self, line: str) -> None:
        self.lines.append(line)
