import json

import numpy as np
import pytest

import neuronet as nn
from trajectory.market.features import Windows
from trajectory.market.symbols import Symbol
from trajectory.models import MODEL_NAMES, SMALL, resolve_model
from trajectory.trading import Rules, Teacher
from trajectory.training import Trader, run_test
from trajectory.training.lessons import Lessons, Scales
from trajectory.training.nets import Nets
from trajectory.training.offline import _Course
from trajectory.training.start import prepare, set_rates
from trajectory.training.step import StudyStep, train_actor, train_critic

from .samples import BARS, END, MODEL, changed_from, neuronet, train, weights


def test_the_demo_learns_and_has_an_edge(tmp_path):
    assert "generated" in neuronet("demo", "--out", tmp_path).stdout
    assert {"report.html", "trades.csv", "trajectory.h5"} <= {path.name for path in (tmp_path / "test").iterdir()}
    figures = json.loads(neuronet("test", tmp_path, "--data", tmp_path / "generated_H1.csv", "--json").stdout)
    assert (figures["bars"], figures["overlap_bars"]) == (2000, 0)
    assert figures["forecast_skill"] > 0.2 and figures["edge"]


def test_bars_from_the_end_on_change_no_weight(trained, tmp_path):
    train(tmp_path / "after", changed_from(300))
    assert weights(tmp_path / "after") == weights(trained)
    train(tmp_path / "before", changed_from(200))
    assert weights(tmp_path / "before")["encoder"] != weights(trained)["encoder"]


def test_validation_bars_change_no_weight(tmp_path):
    held_out = 300 - 2 - round(0.15 * (300 - 2 - 29)) + 1  # the first bar that validation forecasts
    one, other = train(tmp_path / "a", epochs=1), train(tmp_path / "b", changed_from(held_out), epochs=1)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    assert one.epochs[0].forecast_skill != other.epochs[0].forecast_skill


@pytest.mark.parametrize("index", [301, 347, 399])
def test_later_bars_change_no_decision(trained, index):
    plain, changed = (run_test(Trader(trained), bars) for bars in (BARS, changed_from(index)))
    decided = index - 300 + 1  # the decision for bar `index` is made before it opens
    assert np.array_equal(plain.actions[:decided], changed.actions[:decided])
    assert np.array_equal(plain.equity[: decided - 1], changed.equity[: decided - 1])
    assert index == 399 or not np.array_equal(plain.actions, changed.actions)


def test_the_best_epoch_is_kept_not_the_last(tmp_path, monkeypatch):
    scores, seen = iter([0.1, 0.3, 0.2]), []

    def validate(self):
        seen.append(weights(tmp_path) if self.record.epochs else None)
        return next(scores), 0.0, 0.0

    monkeypatch.setattr(_Course, "_validate", validate)
    assert train(tmp_path, epochs=3, save_every=0.3).best_epoch == 2
    assert weights(tmp_path) == seen[2] != seen[1]
    assert not (tmp_path / "resume").exists()


def new_nets(model):
    rules = Rules.from_constants(model.constants)
    windows, teacher, rows = Windows(BARS, rules.history, rules.horizon), Teacher(BARS, Symbol(), rules), range(40, 390)
    scales = Scales.measure(windows, teacher, rows)
    nets = {name: nn.CNet(layers, streams=8, noise=False) for name, layers in model.nets.items()}
    prepare(model, nets, scales, set(nets), set())
    return Nets(model, nets), Lessons(windows, teacher, rows, 8, scales)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_a_new_latent_marks_its_newest_row(name):
    nets, lessons = new_nets(model := resolve_model(name, SMALL))
    for lesson in lessons.epoch(0, 0, lessons.steps - 4):
        nets.encode(lesson.state, lesson.times)
    rows = model.nets["actor"][2].units[1]
    marks = nets.encoder.layers[model.latent_layer].output.numpy().reshape(8, rows, -1)[..., 0]
    assert (marks[:, :1] > marks[:, 1:] + 0.5).all()


def test_spiking_brains_blocks_share_their_rate():
    def first_move(blocks):
        nets, lessons = new_nets(model := resolve_model("SpikingBrain", SMALL | {"AttentionLayers": str(blocks)}))
        set_rates(model, nets.by_name, lessons.scales)
        filters, lesson = nets.encoder.layers[4].time_attention.conv.filters, next(lessons.epoch(0, 0))
        before = filters.numpy()
        StudyStep(nets, lessons.scales)(lesson, lambda action: lessons.reward(lesson, action))
        return abs(filters.numpy() - before).max()

    assert first_move(3) == pytest.approx(first_move(1) / 3, rel=0.02)


def test_the_actor_follows_the_critics_value_whatever_its_error():
    nets, lessons = new_nets(MODEL)
    nets.critic.rate_scale, slopes, scales = 0, [], lessons.scales
    lesson = next(lessons.epoch(0, 0))
    nets.encode(lesson.state, lesson.times)
    nets.value(nets.critic, lesson.action)
    for error in (2.0, -0.3, 0.0):
        with nets.critic.holding_statistics():
            nets.value(nets.critic, lesson.action)
        slopes.append(train_critic(nets.critic, np.full(8, error, np.float32), scales))
    assert abs(slopes[0]).max() > 0
    assert np.allclose(slopes, slopes[0], atol=1e-3 * abs(slopes[0]).max())

    before = nets.act(lesson.account)
    for _ in range(10):
        train_actor(nets.actor, np.zeros((8, 6), np.float32), np.float32([1, 0, 0, -1, 0, 0]), scales)
        after = nets.act(lesson.account)
    assert (after[:, 0] - after[:, 3]).mean() > (before[:, 0] - before[:, 3]).mean()


def test_a_flat_market_keeps_finite_losses(tmp_path):
    flat = type(BARS)(BARS.time, *[np.full(len(BARS), 1.1)] * 4, np.ones(len(BARS)))
    epoch = train(tmp_path, flat, epochs=1).epochs[0]
    assert np.isfinite(list(vars(epoch).values())).all()
    assert run_test(Trader(tmp_path), flat, END).summary()["forecast_skill"] is None
