"""The nets' part of one Study step."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuronet import CNet

from .lessons import Floats, Lesson, Scales
from .nets import Nets

LOSS_SCALE = 1e-4  # keeps gradients under the library's clip of 0.01; Adam does not see it
LARGEST_ERROR = 4.0  # in deviations: beyond it an error counts no more, so one wild bar cannot steer a net
ACTION_WEIGHTS = np.array([1, 0.1, 0.1] * 2, np.float32)  # a volume counts more than a take-profit or stop-loss
VALUE_WEIGHT = 0.1  # of the critic's advice, beside the teacher's
EXPLORATION = np.array([0.5, 0.15, 0.15] * 2, np.float32)  # in deviations


class Losses(NamedTuple):
    """Mean squared errors in deviations: of the next bar's move, the volumes, and the reward."""

    forecast: float
    actor: float
    critic: float


class StudyStep:
    """One forward and one backward pass of each net. Errors are measured in deviations, so no market's units matter."""

    def __init__(self, nets: Nets, scales: Scales) -> None:
        self.nets, self.scales = nets, scales
        horizon = nets.model.constants["NForecast"]
        self._forecast_deviation = np.tile(scales.feature_deviation, horizon)
        self._action_deviation = scales.action_deviation
        # The next bar's move counts as much as all the other outputs together.
        self._forecast_weights = np.full(len(self._forecast_deviation), 1 / len(self._forecast_deviation), np.float32)
        self._forecast_weights[nets.next_move] = 1

    def __call__(self, lesson: Lesson, reward_of: Callable[[Floats], NDArray[np.float64]]) -> Losses:
        """`reward_of` gives the dollars that actions [streams, 6] earn."""
        nets, scales = self.nets, self.scales
        forecast, action = self.predict(lesson)
        tried = np.clip(action + EXPLORATION * self._action_deviation * lesson.noise, 0, 1)
        value = nets.value(nets.critic, tried)
        value_error = limited((reward_of(tried) / nets.model.constants["EtalonBalance"] - value) / scales.reward)
        slope = train_critic(nets.critic, value_error, scales)
        action_error = limited((lesson.action - action) / self._action_deviation) * lesson.known
        train_actor(nets.actor, action_error, slope, scales)

        forecast_error = limited((lesson.forecast - forecast) / self._forecast_deviation)
        gradient = LOSS_SCALE * self._forecast_weights * forecast_error
        nets.forecaster.back_prop_gradient(gradient, layer=nets.standard_layer, second_gradient=False)
        if nets.stfs:
            nets.encoder.back_prop_gradient(
                nets.stfs.layers[0].gradient, nets.model.latent_layer, second_gradient=False
            )
        errors = (forecast_error[:, nets.next_move], action_error[:, ::3], value_error)
        return Losses(*(float(np.square(error).mean()) for error in errors))

    def predict(self, lesson: Lesson) -> tuple[Floats, Floats]:
        """The forecast and the action."""
        # The last norm of the STFS net only turns deviations into prices, so its statistics stay as they were set.
        with self.nets.stfs.holding_statistics() if self.nets.stfs else nullcontext():
            forecast = self.nets.forecast(lesson.state, lesson.times)
        return forecast, self.nets.act(lesson.account)


def limited(error: NDArray[np.floating]) -> Floats:
    return np.clip(error, -LARGEST_ERROR, LARGEST_ERROR).astype(np.float32)


def train_critic(critic: CNet, error: Floats, scales: Scales) -> Floats:
    """Updates the critic by its error [streams]; returns its value's slope by the action [streams, 6], in deviations.

    A backward pass is linear in its one starting number, so dividing by that gives the slope with no second pass.
    """
    start = LOSS_SCALE * np.copysign(np.maximum(abs(error), 1e-3), error)[:, None]
    critic.back_prop_gradient(start, second_gradient=False)
    slope = critic.layers[0].gradient.numpy().reshape(len(error), -1) / start
    return limited(slope * scales.action_deviation / scales.reward)


def train_actor(actor: CNet, error: Floats, slope: Floats, scales: Scales, second_gradient: bool = False) -> None:
    """Moves the action towards its target, and up the critic's value."""
    pull = ACTION_WEIGHTS * (error + VALUE_WEIGHT * slope)
    actor.back_prop_gradient(LOSS_SCALE * pull / scales.action_deviation, second_gradient=second_gradient)
