"""`CNet`: a list of layers on a device."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from .engine.buffers import CBufferFloat, Floats, Space
from .engine.device import COpenCLMy, open_device
from .engine.graph import Resources, summing
from .engine.memory import Memory
from .engine.plan import Plan
from .errors import InputError, NeuroNetError, NonFiniteError
from .layers.base import CNeuronBaseOCL
from .layers.params import CParams
from .layers.simple import CNeuronSoftMaxOCL
from .nnw import container
from .recording import Trace
from .releases import CURRENT, Release
from .step import Backward, Mode, Step
from .structure import Description, Structure

Values = ArrayLike | CBufferFloat
Device = COpenCLMy | str | int | None
ERROR_AVERAGING = 10000


class Snapshot(NamedTuple):
    owner: Memory
    memory: tuple[Any, int]
    counters: dict[str, Any]
    steps: np.ndarray
    stale: bool


class CNet:
    """A net of layers, of which layer 0 only holds the input.

    `streams` episodes run side by side: they share the weights and the norms' statistics, each has its own recurrent
    state, and their gradients are averaged. `noise=False` switches off Gaussian noise and dropout.
    """

    device: COpenCLMy
    streams: int
    layers: list[CNeuronBaseOCL]
    second_gradient: CBufferFloat
    recent_average_error: float  # the running mean of back_prop's error
    release = Release(CURRENT)  # of the library that saved a loaded net's file
    fused = True  # False runs every layer's steps apart, which is what the fused plans are tested against

    def __init__(
        self,
        descriptions: Iterable[Description],
        seed: int = 0,
        streams: int = 1,
        noise: bool = True,
        device: Device = None,
    ) -> None:
        self._bind(Structure.described(descriptions), seed, streams, noise, device)
        self._refresh_params()

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], noise: bool = True, seed: int = 0, streams: int = 1, device: Device = None
    ) -> "CNet":
        """A net from a `.nnw` file, in the mode it was saved in. An older release's is converted or refused."""
        net = cls.__new__(cls)
        with container.opened(path) as contents:
            net._bind(contents.loadable(), seed, streams, noise, device, contents.reader.blaming)
        net.recent_average_error, net.release = contents.error, contents.release
        return net

    def _bind(
        self,
        structure: Structure,
        seed: int,
        streams: int,
        noise: bool,
        device: Device,
        blaming: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        if not all(isinstance(number, int | np.integer) for number in (streams, seed)) or streams < 1 or seed < 0:
            raise InputError(
                f"streams must be a whole number from 1, and seed one from 0; got {streams!r} and {seed!r}"
            )
        self.device, self.streams, self.layers = open_device(device), int(streams), structure.layers
        self._structure = structure
        self._resources = resources = Resources(self.streams, noise, int(seed), self.device.tiling)
        self._clock = resources.clock
        with blaming():
            self._spiking = {
                path: spikes.size // self.streams for path, (spikes, _) in structure.discover(resources).spiking.items()
            }
        self._clock.start()
        self.second_gradient = CBufferFloat(resources.second_input.size, Space.MEMORY, self.streams)
        self._given = CBufferFloat(max(layer.output.size for layer in self.layers), Space.MEMORY)
        transient = [self._clock.forward_buffer, self._clock.backward_buffer, self._given, resources.second_input]
        transient += [self.second_gradient, *(b for layer in self.layers for b in (layer.output, layer.gradient))]
        kept = [stored.buffer for stored in resources.stored]
        self._memory = Memory(self.device, kept, transient, list(resources.states.values()))
        random = np.random.default_rng(seed)
        with blaming():
            for _, layer in self.walk():
                for stored in layer.stored():
                    stored.put(_finite(layer, stored.fetch(random)))

        self.recent_average_error, self._errors_counted = 0.0, 0
        self._steps: dict[Mode, Step] = {}
        self._last: Step | None = None
        self._adapting, self._stale = True, True
        self._traces: list[dict[str, Trace]] = []
        self._refresh: Plan | None = None
        self._blends: WeakKeyDictionary[CNet, tuple[float, Plan]] = WeakKeyDictionary()

    # The step

    def feed_forward(self, x: Values, second_input: Values | None = None) -> Floats:
        """The last layer's output: flat, or [streams, size] with several streams.

        An input is an array-like, or another net's `layers[i].output`. A net with no use for `second_input` ignores it.
        """
        memory, second = self._memory, self._resources.second_input
        inputs = [(self.layers[0].output, self._checked(x, self.layers[0].output.size, "the input"))]
        if second.size:
            if second_input is None:
                raise InputError(f"this net needs a second input of {second.size // self.streams} values")
            inputs.append((second, self._checked(second_input, second.size, "the second input")))
        training = tuple(layer.training for layer in self.layers)
        watched = frozenset(path for traces in self._traces for path in traces)
        step = self._step(Mode(training, self._adapting, any(training[1:]), watched, self.fused))
        if self._stale and step.mode.keeping:
            self._refresh_params()
        for buffer, values in inputs:
            memory.write(buffer, values)
        memory.write(self._clock.forward_buffer, self._clock.tick_forward(step.adapted, self.streams))
        memory.parity ^= 1
        step.forward.run()
        self._last, self._result = step, self.layers[-1].output.numpy()
        for traces in self._traces:
            for path, trace in traces.items():
                trace.take(memory, *step.graph.spiking[path])
        if not np.isfinite(self._result).all():
            self.check_finite()
            culprit = next(layer for layer in self.layers if not np.isfinite(layer.output.numpy()).all())
            raise NonFiniteError(f"{culprit.label}: its output is not finite")
        return self._result.copy()

    def back_prop(self, target: ArrayLike, update: bool = True, second_gradient: bool = True) -> None:
        """Computes every layer's gradient towards `target`, then updates the layers that are in training mode."""
        last = self.layers[-1]
        wanted = self._checked(
            target.numpy() if isinstance(target, CBufferFloat) else target, last.output.size, "the target"
        )
        self._backward(wanted, Backward(len(self.layers) - 1, True, update, second_gradient))
        if last.training:
            y, wanted = self._result.reshape(-1).astype(np.float64), np.asarray(wanted)
            if isinstance(last, CNeuronSoftMaxOCL):
                error = -np.abs(wanted) @ np.log(np.maximum(y, 1e-37)) / (max(last.heads, 1) * self.streams)
            else:
                error = np.square(wanted - y).sum() / len(y)
            self._errors_counted = min(self._errors_counted + 1, ERROR_AVERAGING)
            self.recent_average_error += (float(error) - self.recent_average_error) / self._errors_counted

    def back_prop_gradient(
        self, gradient: Values, layer: int = -1, update: bool = True, second_gradient: bool = True
    ) -> None:
        """As `back_prop`, from a downhill gradient at the output of `layer`. The layers after it take no part."""
        number = self.layers.index(self[layer])
        values = self._checked(gradient, self.layers[number].output.size, "the gradient")
        self._backward(values, Backward(number, False, update, second_gradient))

    def _backward(self, values: Floats | CBufferFloat, kind: Backward) -> None:
        if self._last is None:
            raise NeuroNetError("a backward pass needs a feed_forward before it")
        self._memory.write(self._given, values)
        if not self._last.mode.keeping:  # inference keeps nothing, so the pass is run again from the same state
            self._last = self._step(self._last.mode._replace(keeping=True, adapting=False))
            self._last.forward.run()
        plan, learners = self._last.backward(kind)
        if learners.size:
            self._memory.write(self._clock.backward_buffer, self._clock.tick_backward(learners))
        plan.run()

    def _step(self, mode: Mode) -> Step:
        if mode not in self._steps:
            self._steps[mode] = Step(
                self._structure, self._resources, self._memory, mode, self._given, self.second_gradient
            )
        return self._steps[mode]

    def _checked(self, values: Values, size: int, what: str) -> Floats | CBufferFloat:
        if not isinstance(values, CBufferFloat):
            try:
                values = _as_floats(values)
            except (TypeError, ValueError) as error:
                raise InputError(f"{what} is not an array of numbers: {error}") from None
            if not np.isfinite(values).all():
                raise InputError(f"{what} is not finite at index {np.argmin(np.isfinite(values))}")
        rows = values.streams if isinstance(values, CBufferFloat) else len(values) if values.ndim > 1 else self.streams
        if values.size != size or (self.streams > 1 and rows != self.streams):
            shape = f"{self.streams} rows of {size // self.streams}" if self.streams > 1 else str(size)
            raise InputError(f"{what} must have {shape} values, but has {getattr(values, 'shape', values.size)}")
        return values if isinstance(values, CBufferFloat) else values.reshape(-1)

    def finish(self) -> None:
        """Waits until the device has done all that is queued."""
        self._memory.finish()

    # Modes, rates and state

    def train_mode(self, flag: bool = True) -> None:
        for layer in self.layers:
            layer.train_mode(flag)

    @contextmanager
    def holding_statistics(self) -> Iterator[None]:
        """Passes inside the block use the norms' statistics without moving them."""
        before, self._adapting = self._adapting, False
        try:
            yield
        finally:
            self._adapting = before

    def clear(self) -> None:
        """Zeroes outputs, gradients and all recurrent state. Weights and statistics stay."""
        self._memory.clear()
        self._last = None

    def set_learning_rate(self, rate: float, layer: int | str | None = None) -> None:
        """For the whole net, or for one layer and all inside it."""
        if not 0 <= rate < np.inf:
            raise InputError(f"a learning rate must be finite and at least 0, not {rate}")
        parts = self.walk() if layer is None else self[layer].walk("")
        self._clock.rates[[self._clock.learners[part] for _, part in parts if part in self._clock.learners]] = rate

    @property
    def rate_scale(self) -> float:
        """Multiplies every learning rate: the dial for a schedule."""
        return self._clock.rate_scale

    @rate_scale.setter
    def rate_scale(self, scale: float) -> None:
        if not 0 <= scale < np.inf:
            raise InputError(f"rate_scale must be finite and at least 0, not {scale}")
        self._clock.rate_scale = scale

    def counters(self) -> dict[str, Any]:
        """What a `.nnw` file lacks for training to go on as if it had not stopped. It can be stored as JSON."""
        return {"norms": self._clock.counts.tolist(), "passes": self._clock.passes, "errors": self._errors_counted}

    def set_counters(self, counters: Mapping[str, Any]) -> None:
        if len(counters["norms"]) != len(self._clock.counts):
            raise InputError("these counters belong to another net")
        self._clock.counts[:] = counters["norms"]
        self._clock.passes, self._errors_counted = counters["passes"], counters["errors"]

    def snapshot(self) -> Snapshot:
        """A copy, on the device, of all that passes change."""
        counters = self.counters() | {"error": self.recent_average_error}
        return Snapshot(self._memory, self._memory.snapshot(), counters, self._clock.t.copy(), self._stale)

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.owner is not self._memory:
            raise InputError("this snapshot belongs to another net")
        self._memory.restore(snapshot.memory)
        self.set_counters(snapshot.counters)
        self._clock.t[:], self._stale, self._last = snapshot.steps, snapshot.stale, None
        self.recent_average_error = snapshot.counters["error"]

    # Weights

    def _refresh_params(self) -> None:
        """A loaded CParams keeps the file's value until the net first trains."""
        if self._refresh is None:
            params = [part for _, part in self.walk() if isinstance(part, CParams) and part.value.buffer.memory]
            self._refresh = Plan(self._memory, [part.refreshing(self.device.tiling) for part in params])
        self._refresh.run()
        self._stale = False

    def weights_update(self, source: "CNet", tau: float) -> None:
        """The soft update: weights and norm tables become tau times the source's plus (1 - tau) times their own."""
        if not 0 <= tau <= 1:
            raise InputError(f"tau must be from 0 to 1, not {tau}")
        if source is self:
            return
        if source not in self._blends or self._blends[source][0] != tau:
            self._blends[source] = tau, self._blending(source, tau)
        self._blends[source][1].run(scratch=source._memory.buffer)
        self._refresh_params()

    def _blending(self, source: "CNet", tau: float) -> Plan:
        if source.device is not self.device:
            raise InputError("a soft update needs both nets on one device")
        ours, theirs = ([(type(s), s.lengths[0]) for s in net._resources.stored] for net in (self, source))
        if ours != theirs or [type(layer) for layer in self.layers[1:]] != [type(layer) for layer in source.layers[1:]]:
            raise InputError("a soft update needs two nets with the same layers")
        operations = []
        for own, other in zip(self._resources.stored, source._resources.stored, strict=True):
            foreign = CBufferFloat(other.buffer.size)  # this plan's scratch is the source's memory
            foreign.offsets = other.buffer.offsets
            for start, starts, size in own.blended_with(other):
                terms = [(own.buffer.at(start), 1 - tau), *((foreign.at(each), tau / len(starts)) for each in starts)]
                operations.append(summing(self.device.tiling, terms, own.buffer.at(start), size))
        return Plan(self._memory, operations)

    def check_finite(self) -> None:
        """Raises NonFiniteError, naming the layer, if a weight or a statistic is not finite."""
        for _, layer in self.walk():
            for stored in layer.stored():
                if stored.buffer.memory:
                    with self._memory.mapped(stored.buffer) as values:
                        _finite(layer, [values])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.nnw` file. An older one is replaced only by a whole new one with finite weights."""
        self._clock.store_steps()
        container.write(path, self._structure, self.recent_average_error)

    # Looking inside

    def walk(self) -> Iterator[tuple[str, CNeuronBaseOCL]]:
        """Every layer and inner object with its path, such as "4.residual.chain.0"."""
        return self._structure.walk()

    __iter__ = None  # `__getitem__` takes paths too, so it must not make a net look like a sequence

    def __getitem__(self, path: int | str) -> Any:
        """The layer with this number or path."""
        if not isinstance(path, str) and -len(self.layers) <= path < len(self.layers):
            return self.layers[path]
        if path not in self._structure.by_path:
            raise InputError(f"this net has no layer {path!r}; `walk()` lists the paths")
        return self._structure.by_path[str(path)]

    def spiking_paths(self) -> list[str]:
        """The paths of all that `record` can watch, in the order in which they fire."""
        return list(self._spiking)

    @contextmanager
    def record(self, *paths: int | str) -> Iterator[dict[str, Trace]]:
        """Records these spiking layers in every `feed_forward` inside the block."""
        traces = {}
        for layer in map(self.__getitem__, paths):
            if layer.path not in self._spiking:
                inside = [path for path in self._spiking if path.startswith(f"{layer.path}.")]
                raise InputError(
                    f"{layer.label} does not spike"
                    + (f"; inside it these do: {', '.join(inside[:5])}" if inside else "")
                )
            traces[layer.path] = Trace(self.streams, self._spiking[layer.path])
        self._traces.append(traces)
        try:
            yield traces
        finally:
            self._traces.remove(traces)


@np.errstate(over="ignore")
def _as_floats(values: ArrayLike) -> Floats:
    return np.array(values, np.float32, order="C", ndmin=1)


def _finite(layer: CNeuronBaseOCL, arrays: list[Floats]) -> list[Floats]:
    if not all(np.isfinite(array).all() for array in arrays):
        raise NonFiniteError(f"{layer.label}: its weights are not finite")
    return arrays
