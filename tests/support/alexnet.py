"""The AlexNet of Paddle's pipeline tests in plain PyTorch, and its data. No number here comes from Trainyard."""

import gzip
import struct
from collections import OrderedDict
from pathlib import Path

import torch
from torch import nn

FASHION = Path("/usr/share/datasets/fashion-mnist")


def make_net(classes=10):
    features = nn.Sequential(
        *(nn.Conv2d(1, 64, 11, stride=4, padding=5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)),
    )
    return nn.Sequential(OrderedDict(features=features, flatten=nn.Flatten(), classifier=nn.Linear(256, classes)))


def read_fashion(split, count):
    """The first images of `train` or `t10k` as bytes, and their labels."""

    def first(name, header, size):
        with gzip.open(FASHION / f"{split}-{name}-ubyte.gz") as file:
            return torch.frombuffer(bytearray(file.read(header + count * size)[header:]), dtype=torch.uint8)

    return first("images-idx3", 16, 28 * 28).view(count, 28, 28), first("labels-idx1", 8, 1)


def write_idx(prefix, images, labels):
    """Returns the images file."""
    for name, values in (("labels-idx1", labels), ("images-idx3", images)):
        file = Path(f"{prefix}-{name}-ubyte")
        file.write_bytes(
            struct.pack(f">HBB{values.dim()}I", 0, 8, values.dim(), *values.shape) + values.numpy().tobytes()
        )
    return file


def write_bmp(file, image):
    height, width = image.shape
    rows = image.flip(0).repeat_interleave(3, dim=1).numpy().tobytes()
    assert width % 4 == 0, "rows would need padding"
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(rows), 54, 40, width, height, 1, 24)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(header + rows)


def scaled(images):
    return images.unsqueeze(1) / 255 * 2 - 1


def train(weights, images, labels, rates, dtype=torch.float32):
    """SGD on fp32 master weights in file order, clipped to norm 1. Returns losses, norms and the final weights."""
    masters = {name: weight.clone() for name, weight in weights.items()}
    net = make_net().to(dtype)
    losses, norms = [], []
    for rate, x, y in zip(rates, images.chunk(len(rates)), labels.chunk(len(rates)), strict=True):
        net.load_state_dict(masters)
        net.zero_grad()
        loss = nn.functional.cross_entropy(net(scaled(x).to(dtype)).float(), y.long())
        loss.backward()
        gradients = {name: parameter.grad.float() for name, parameter in net.named_parameters()}
        norm = torch.cat([gradient.flatten() for gradient in gradients.values()]).double().norm().item()
        for name, gradient in gradients.items():
            masters[name].add_(gradient, alpha=-rate / max(norm, 1))
        losses.append(loss.item())
        norms.append(norm)
    return losses, norms, masters
