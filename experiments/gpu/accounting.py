"""What a compiled GPU program would do, read from its text."""

import math
import re
from collections import Counter
from typing import NamedTuple

KERNELS = "fusion", "copy", "custom-call", "sort"
OPENING = "/chebyshev/"  # The name of its scope marks the loop of a Chebyshev start.
INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)$", re.MULTILINE)


class Instruction(NamedTuple):
    name: str
    size: int  # It is in bytes.
    operation: str
    operands: list[str]
    attributes: str

    def called(self, key: str) -> list[str]:
        """The computations that are named by the attributes that match `key`."""
        return _names(" ".join(re.findall(rf"\b{key}=(\{{.*?\}}|\S+)", self.attributes)))

    def known_trips(self) -> int:
        """The length of a loop, or 0 if it is found only as the loop runs."""
        found = re.search(r'"known_trip_count":\{"n":"(\d+)"', self.attributes)
        return int(found[1]) if found else 0


class Program:
    """The innermost loop of unknown length that multiplies is taken to run for `steps` steps.

    The loop of a Chebyshev start runs `opening` times. Any other is counted once, as a solve's
    rounds usually are. A branch counts at its dearest.
    """

    def __init__(self, text: str, steps: int, opening: int = 0) -> None:
        bodies = re.findall(
            r"^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text, re.DOTALL | re.MULTILINE
        )
        self.steps, self.opening, self.entry = steps, opening, bodies[-1][0]
        self.bodies = {
            name: [
                Instruction(own, _size(shape), operation, _names(operands), attributes)
                for own, shape, operation, operands, attributes in INSTRUCTION.findall(body)
            ]
            for name, body in bodies
        }

    def costs(self, name: str | None = None) -> Counter[str]:
        """Its `kernels`, its `waits` for the host, its `bytes`, and the bytes that are `gathered`.

        `bytes` counts each array that a kernel reads or writes once, however often it is gathered.
        """
        total, body = Counter[str](), self.bodies[name or self.entry]
        sizes = {x.name: x.size for x in body}
        for x in body:
            if x.operation == "while":
                total += self._loop(x)
            elif x.operation == "conditional":
                branches = map(self.costs, x.called(r"\w+_computations?"))
                total += max(branches, key=lambda costs: costs["bytes"]) + Counter(waits=1)
            elif x.operation in KERNELS:
                total += self._kernel(x, sum(sizes[operand] for operand in x.operands))
        return total

    def _loop(self, loop: Instruction) -> Counter[str]:
        (body,), (condition,) = loop.called("body"), loop.called("condition")
        trip, test = self.costs(body), self.costs(condition) + Counter(waits=1)
        if known := loop.known_trips():
            return _times(known, trip)
        inner = [x.known_trips() for x in self.bodies[body] if x.operation == "while"]
        trips = math.ceil(self.steps / math.prod(inner)) if all(inner) and trip["gathered"] else 1
        trips = self.opening if OPENING in loop.attributes else trips
        return _times(trips, trip + test) + test

    def _kernel(self, kernel: Instruction, read: int) -> Counter[str]:
        inside = [x for name in kernel.called("calls") for x in self.bodies[name]]
        sizes, moved = {x.name: x.size for x in inside}, read + kernel.size
        # A tile is cut from a batch, or written into one, without touching the rest.
        for x in inside:
            if x.operation == "dynamic-slice":
                moved -= sizes[x.operands[0]] - x.size
            elif x.operation == "dynamic-update-slice":
                moved -= 2 * x.size - sizes[x.operands[1]]
        gathered = sum(x.size for x in inside if x.operation == "gather")
        return Counter(kernels=1, bytes=moved, gathered=gathered)


def _times(count: int, costs: Counter[str]) -> Counter[str]:
    return Counter({name: count * cost for name, cost in costs.items()})


def _names(text: str) -> list[str]:
    return re.findall(r"%([\w.\-]+)", text)


def _size(shape: str) -> int:
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, lengths.split(","))))
        for bits, lengths in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shape)
    )
