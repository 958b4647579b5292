"""How near an encoder's training step comes to the memory limit of a CPU: `python -m benchmarks.bandwidth`."""

import torch

import neuronet as nn
from neuronet.timing import median_milliseconds, time_net
from trajectory.models import MODEL_NAMES, resolve_model


def lasting_bytes(net):
    """What every step must read and write: weights, their optimizer state, statistics and recurrent state."""
    resources = net._resources
    buffers = [stored.buffer for stored in resources.stored] + [state.before for state in resources.states.values()]
    return 4 * sum(buffer.size for buffer in buffers)


def main():
    array = torch.zeros(1 << 27)
    limit = 2 * array.nbytes / median_milliseconds(lambda: array.add_(1), 1) / 1e6
    print(f"adding 1 to {array.nbytes / 1e6:.0f} MB in place: {limit:.1f} GB/s read and written")
    for name in MODEL_NAMES:
        encoder = resolve_model(name).nets["encoder"]
        size, step = lasting_bytes(nn.CNet(encoder)), time_net(encoder, 1, None, 2)["train"]
        rate, total = 2 * size / step.milliseconds / 1e6, sum(step.operations.values())
        longest = ", ".join(f"{kernel} {spent / total:.0%}" for kernel, spent in list(step.operations.items())[:3])
        print(f"{name}: {size / 1e6:.0f} MB in {step.milliseconds:.1f} ms, {rate / limit:.0%} of that; {longest}")


if __name__ == "__main__":
    main()
