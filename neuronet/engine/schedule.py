"""Orders a list of operations into waves, gives their temporaries a place, and cuts the waves into launches."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from .buffers import CBufferFloat, Space, padded, tiles
from .operations import Operation
from .tiling import Tiling

Wave = list[Operation]  # operations that do not depend on each other


class Piece(NamedTuple):
    operation: Operation
    first: int
    last: int


Task = list[Piece]  # what one work-group runs, in order
Launch = list[Task]

# In nanoseconds of one core's work.
WORTH_A_LAUNCH = 24_000
WORTH_A_TASK = 3_000
TASKS_A_CORE = 2
MOST_GROUPS = 4096

_REARRANGING = ("Copy", "Transpose", "Gather")


def needed(operations: list[Operation], wanted: Collection[CBufferFloat]) -> list[Operation]:
    """Without the operations whose results nothing reads."""
    live, kept = set(wanted), []
    for operation in reversed(operations):
        if any(buffer.space != Space.SCRATCH or buffer in live for buffer in operation.writes):
            live.update(operation.reads)
            kept.append(operation)
    return kept[::-1]


def into_waves(operations: list[Operation]) -> list[Wave]:
    """Each operation as early as it can run. Several that only write one buffer must write different parts of it."""
    written: dict[CBufferFloat, int] = {}
    read: dict[CBufferFloat, int] = {}
    levels = []
    for operation in operations:
        after = [written.get(b, -1) for b in operation.reads] + [read.get(b, -1) for b in operation.writes]
        level = max(after) + 1
        levels.append(level)
        read.update({buffer: max(level, read.get(buffer, 0)) for buffer in operation.reads})
        written.update({buffer: max(level, written.get(buffer, 0)) for buffer in operation.writes})
    _delay_rearranging(operations, levels)
    waves: list[Wave] = [[] for _ in range(max(levels, default=-1) + 1)]
    for operation, level in zip(operations, levels, strict=True):
        waves[level].append(operation)
    return [wave for wave in waves if wave]


def _delay_rearranging(operations: list[Operation], levels: list[int]) -> None:
    """A copy that waits for nothing, such as turned weights, is made just before its use and so stays in the cache."""
    next_read: dict[CBufferFloat, int] = {}
    next_write: dict[CBufferFloat, int] = {}
    for index in reversed(range(len(operations))):
        operation = operations[index]
        if levels[index] == 0 and operation.name in _REARRANGING:
            deadlines = [next_read[b] for b in operation.writes if b in next_read]
            deadlines += [next_write[b] for b in operation.reads if b in next_write]
            levels[index] = min(deadlines, default=1) - 1
        level = levels[index]
        next_read.update({buffer: min(level, next_read.get(buffer, level)) for buffer in operation.reads})
        next_write.update({buffer: min(level, next_write.get(buffer, level)) for buffer in operation.writes})


def place_temporaries(waves: list[Wave], start: int, pinned: Collection[CBufferFloat]) -> int:
    """Gives a place from `start` on to all that these waves write, but for `pinned`. Returns the end."""
    last_use = {b: n for n, wave in enumerate(waves) for op in wave for b in (*op.writes, *op.reads)}
    free: dict[int, list[int]] = defaultdict(list)
    ending: dict[int, list[CBufferFloat]] = defaultdict(list)
    placed = set(pinned)
    for number, wave in enumerate(waves):
        for buffer in (buffer for operation in wave for buffer in operation.writes):
            if buffer.space == Space.SCRATCH and buffer not in placed:
                placed.add(buffer)
                size = padded(buffer.size)
                if not free[size]:
                    free[size].append(start)
                    start += size
                offset = free[size].pop()  # the latest freed is likeliest to be in the cache
                buffer.offsets = offset, offset
                ending[last_use[buffer]].append(buffer)
        for buffer in ending.pop(number, []):
            free[padded(buffer.size)].append(buffer.offsets[0])
    return start


def into_launches(waves: list[Wave], tiling: Tiling, cores: int) -> list[Launch]:
    """A large wave is spread over the device. A run of small ones is cheaper in one work-group than a launch each."""
    if tiling.group == 1:
        small = [cores == 1 or sum(operation.work for operation in wave) < WORTH_A_LAUNCH for wave in waves]
    else:
        small = [sum(tiles(each.items, each.items_at_once(tiling.group)) for each in wave) <= 2 for wave in waves]
    launches: list[Launch] = []
    for number, wave in enumerate(waves):
        whole = [Piece(operation, 0, operation.items) for operation in wave]
        if small[number] and number and small[number - 1]:
            launches[-1][0] += whole
        elif small[number] and all(small[number + 1 : number + 2]):
            launches.append([whole])
        else:
            launches.append(spread(wave, tiling, cores))
    return launches


def _for_many_groups(operation: Operation, group: int) -> Launch:
    at_once = operation.items_at_once(group)
    step = at_once * tiles(operation.items, at_once * MOST_GROUPS)
    return [[Piece(operation, first, min(first + step, operation.items))] for first in range(0, operation.items, step)]


def spread(wave: Wave, tiling: Tiling, cores: int) -> Launch:
    if tiling.group > 1:
        return [task for operation in wave for task in _for_many_groups(operation, tiling.group)]
    # Every task takes an equal share of each large operation, so a wrong estimate of the work does little harm.
    count = min(cores * TASKS_A_CORE, int(sum(operation.work for operation in wave) / WORTH_A_TASK) + 1)
    tasks: Launch = [[] for _ in range(count)]
    loads = [0.0] * count
    for operation in sorted(wave, key=lambda operation: -operation.work):
        shares = count if operation.work > WORTH_A_TASK and operation.items >= count else 1
        if shares == 1 and operation.work > WORTH_A_TASK:
            shares = operation.items
        for share in range(shares):
            task = share if shares == count else loads.index(min(loads))
            tasks[task].append(
                Piece(operation, operation.items * share // shares, operation.items * (share + 1) // shares)
            )
            loads[task] += operation.work / shares
    return [task for task in tasks if task]
