"""StudyOnline: training while trading through the broker, with twin critics and target nets."""

import os
from typing import NamedTuple

import numpy as np

from neuronet import CNet

from ..market.bars import Bars, format_time
from ..market.features import Windows
from ..market.symbols import Symbol
from ..models import Model
from ..store import TrajectoryWriter
from ..trading import Broker, Rules, Teacher, account_vector
from .finding import find_model
from .folder import RunFolder
from .handover import hand_over
from .lessons import Floats, Scales
from .live import account_row
from .nets import Nets
from .record import Record
from .session import Session
from .settings import StudyOnlineSettings, bar_range
from .start import set_rates
from .step import EXPLORATION, limited, train_actor, train_critic
from .testing import traded_range

TRAJECTORY = "online.h5"
RATE_SHARE = 0.1  # of Study's rates: each step here learns from one bar, in order
EXPLORATION_SHARE = 0.25  # of Study's: here every trial pays the spread
ERROR_MEMORY = 1000  # bars over which a critic's error is averaged
TWINS = (0, 1)
# Each copy, and the model's net that it is a copy of.
COPIES = {"critic1": "critic", "target_encoder": "encoder", "target_actor": "actor"} | {
    f"target{twin}{side}": "critic" for twin in TWINS for side in "ab"
}


class Choice(NamedTuple):
    """What the nets made of one bar. Their activations stay until its reward is known."""

    action: Floats
    values: list[Floats]
    target_action: Floats


class OnlineStep:
    def __init__(self, model: Model, nets: dict[str, CNet], scales: Scales, errors: list[float]) -> None:
        self.constants, self.scales, self.errors = model.constants, scales, errors
        self.online = Nets(model, {name: nets[name] for name in ("encoder", "actor")})
        self.target = Nets(model, {name: nets[f"target_{name}"] for name in ("encoder", "actor")})
        self.critics = [nets["critic"], nets["critic1"]]
        self.target_critics = [[nets[f"target{twin}{side}"] for side in "ab"] for twin in TWINS]
        self._last: Choice | None = None

    @property
    def better(self) -> int:
        return int(self.errors[1] < self.errors[0])

    def __call__(self, state: Floats, times: Floats, account: Floats, gain: float, rng: np.random.Generator) -> Floats:
        """Learns from `gain`, the last action's reward, and returns the action to trade."""
        self.target.encode(state, times)
        target_action = self.target.act(account)
        ahead = [np.mean([self.target.value(net, target_action) for net in pair]) for pair in self.target_critics]
        self.learn([gain + self.constants["DiscFactor"] * value for value in ahead], rng)
        self.online.encode(state, times)
        action = self.online.act(account)
        noise = EXPLORATION_SHARE * EXPLORATION * self.scales.action_deviation * rng.standard_normal(6, np.float32)
        tried = np.clip(action + noise, 0, 1)
        self._last = Choice(action, [self.online.value(critic, tried) for critic in self.critics], target_action)
        return tried[0]

    def learn(self, returns: list[float], rng: np.random.Generator) -> None:
        if (last := self._last) is None:
            return
        slopes = []
        for twin, critic in enumerate(self.critics):
            error = limited((returns[twin] - last.values[twin]) / self.scales.reward)
            self.errors[twin] += (float(error[0]) ** 2 - self.errors[twin]) / ERROR_MEMORY
            # Each twin weighs a bar by its own draw, or they would stay copies of each other.
            slopes.append(train_critic(critic, limited(error * rng.exponential()), self.scales))
        if rng.integers(self.constants["ActorUpdate"]) == 0:
            # There is no teacher here; the target actor keeps the steps along the critic's slope short.
            error = limited((last.target_action - last.action) / self.scales.action_deviation)
            online = self.online
            train_actor(online.actor, error, slopes[self.better], self.scales, second_gradient=True)
            online.encoder.back_prop_gradient(
                online.actor.second_gradient, online.model.latent_layer, second_gradient=False
            )

    def update_targets(self, rng: np.random.Generator) -> None:
        pairs = [(self.target.encoder, self.online.encoder), (self.target.actor, self.online.actor)]
        pairs += [(self.target_critics[twin][rng.integers(2)], self.critics[twin]) for twin in TWINS]
        for target, source in pairs:
            target.weights_update(source, self.constants["tau"])


def study_online(
    folder: str | os.PathLike[str],
    bars: Bars,
    symbol: Symbol,
    settings: StudyOnlineSettings | None = None,
    model: Model | None = None,
    verbose: bool = False,
) -> Record:
    """Goes on training the nets in `folder`, by default on the bars after those they have seen."""
    settings, run = settings or StudyOnlineSettings(), RunFolder(folder)
    bars = bars[: bar_range(bars, settings.start, settings.end).stop]
    model = find_model(run, model)[0]
    with run.locked():
        session = Session(run, model, bars, symbol, settings, verbose)
        job, record, rules = session.job, session.record, Rules.from_constants(model.constants)
        if not session.resumed:
            rows = traded_range(bars, settings.start, None, record, rules.history, record.indicators)
            job.steps, job.state = len(rows), {"start": rows.start, "errors": [1.0, 1.0], "actions": []}
        if job.step < job.steps:
            _trade(session, Broker(bars, symbol, settings.terms, job.state["start"]), rules)
        else:
            session.say("This StudyOnline has already been through these bars.")
        hand_over(session, bars)
    return record


def _open(session: Session, scales: Scales) -> dict[str, CNet]:
    model = session.model
    nets = session.open_nets([name for name in model.nets if name != "stfs" or session.is_new(name)], 1, scales)
    for name, kind in COPIES.items():
        nets[name] = session.open_net(name, kind, 1)
        if not session.resumed:
            nets[name].weights_update(nets[kind], 1.0)
        nets[name].train_mode(not name.startswith("target"))
    for group in (nets, {"critic": nets["critic1"]}):
        set_rates(model, group, scales)
    for net in nets.values():
        net.rate_scale = RATE_SHARE * session.settings.rate_scale
    return nets


def _trade(session: Session, broker: Broker, rules: Rules) -> None:
    job, model, bars, deposit = session.job, session.model, broker.bars, broker.terms.deposit
    windows = Windows(bars, rules.history, 0, session.record.indicators)
    teacher = Teacher(bars, broker.symbol, rules, broker.terms, deposit, deposit)
    scales = Scales.measure(windows, teacher, range(broker.newest, len(bars) - 1))
    nets = _open(session, scales)
    step = OnlineStep(model, nets, scales, job.state["errors"])
    previous = broker.account
    for action in job.state["actions"]:  # the same orders bring the account back to where it was
        previous = broker.account
        broker.act(action, rules)
    gain = 0.0
    with (
        session.running(nets["encoder"], 1) as bar,
        TrajectoryWriter(session.folder.path / TRAJECTORY, rules.discount) as writer,
    ):
        while job.step < job.steps:
            account, newest, time = broker.account, broker.newest, int(bars.time[broker.newest])
            rng, state = np.random.default_rng([session.settings.seed, job.step]), windows.state(newest)
            action = step(state, windows.times(newest), account_vector(account, previous, time, rules), gain, rng)
            broker.act(action, rules)
            previous, gain = account, (broker.account.equity - account.equity) / rules.etalon_balance
            writer.append(state, account_row(account, time), action, gain)
            job.state["actions"].append(action.tolist())
            job.step += 1
            if broker.balance < min(model.ruin_balance, deposit):
                step.learn([-deposit / rules.etalon_balance] * len(TWINS), rng)
                job.steps = job.step
                session.say(f"Ruin: the balance fell under {model.ruin_balance:g} at {format_time(time)}.")
            if job.step % model.constants["TragetUpdate"] == 0:
                step.update_targets(rng)
            bar.set_postfix_str(f"equity {broker.account.equity:.2f}, critic loss {min(step.errors):.3f}", False)
            bar.update()
            if job.step == job.steps or session.save_is_due:
                session.note_trained(bars.time[broker.start], bars.time[broker.newest])
                writer.flush()
                _save(session, nets, step.critics[step.better])
    session.say(
        f"Traded {job.step:,} bars: {len(broker.trades):,} trades, equity {broker.account.equity:,.2f} "
        f"from {deposit:,.2f}. The actions were varied for learning, so this is no Test."
    )


def _save(session: Session, nets: dict[str, CNet], critic: CNet) -> None:
    model = {name: nets[name] for name in session.model.files if name in nets} | {"critic": critic}
    if finished := session.job.step == session.job.steps:
        session.job.state["actions"] = []
    session.save(model, {} if finished else {name: nets[name] for name in ("critic", *COPIES)})
    session.stop_if_interrupted()
