"""Our net and its PyTorch twin behind the same few calls, so that each piece of work is written once."""

from pathlib import Path
from typing import Any

import numpy as np


class Ours:
    def __init__(self, file: Path, streams: int, latent_layer: int, device: str | None) -> None:
        import neuronet as nn

        self.net, self.latent_layer = nn.CNet.load(file, streams=streams, device=device), latent_layer

    def train_mode(self, flag: bool) -> None:
        self.net.train_mode(flag)

    def forward(self, x: Any, second: Any = None) -> np.ndarray:
        return self.net.feed_forward(x, second)

    def latent(self) -> Any:
        return self.net.layers[self.latent_layer].output

    def input_gradient(self) -> Any:
        return self.net.layers[0].gradient

    def read(self, values: Any) -> np.ndarray:
        return values.numpy()

    def learn_target(self, target: np.ndarray) -> None:
        self.net.back_prop(target, second_gradient=False)

    def learn_gradient(self, gradient: Any) -> None:
        self.net.back_prop_gradient(gradient, second_gradient=False)

    def finish(self) -> None:
        self.net.finish()


class Peer:
    """The twin with fused Adam. It is spared our clips and weight decay, and the input's gradient unless asked."""

    def __init__(
        self, file: Path, streams: int, latent_layer: int, device: str, compiled: bool, input_gradient: bool
    ) -> None:
        import torch

        from .twins import TwinNet

        torch.set_flush_denormal(True)
        self.torch, self.device, self.streams, self.wants_input_gradient = torch, device, streams, input_gradient
        self.twin = TwinNet(file, streams, noise=True, device=device)
        self.optimizer = torch.optim.Adam(self.twin.parameters(), lr=3e-4, eps=1e-16, maximize=True, fused=True)
        body, head = self.twin.split(latent_layer)

        def run(x: Any, second: Any) -> tuple[Any, Any]:
            latent = body(x, second)
            return head(latent, second), latent.detach()

        self.run = torch.compile(run, dynamic=False, fullgraph=True) if compiled else run

    def _tensor(self, values: Any) -> Any:
        return None if values is None else self.torch.as_tensor(values, device=self.device).view(self.streams, -1)

    def train_mode(self, flag: bool) -> None:
        self.twin.train(flag)

    def forward(self, x: Any, second: Any = None) -> np.ndarray:
        self.x = self._tensor(x).detach().requires_grad_(self.wants_input_gradient)
        with self.torch.set_grad_enabled(self.twin.training):
            self.y, self.hidden = self.run(self.x, self._tensor(second))
        return self.y.numpy(force=True)

    def latent(self) -> Any:
        return self.hidden

    def input_gradient(self) -> Any:
        return self.x.grad

    def read(self, values: Any) -> np.ndarray:
        return values.numpy(force=True)

    def learn_target(self, target: np.ndarray) -> None:
        self.learn_gradient(self._tensor(target) - self.y.detach())

    def learn_gradient(self, gradient: Any) -> None:
        self.y.backward(self._tensor(gradient).clamp(-0.01, 0.01))
        self.optimizer.step()
        self.optimizer.zero_grad()

    def finish(self) -> None:
        if self.device == "cuda":
            self.torch.cuda.synchronize()
