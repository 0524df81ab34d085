"""Classes that the pickles under saved/ name. Each must keep its place and its meaning."""

from torch import nn


class Residual(nn.Module):
    def __init__(self, body, shortcut=None, then=None):
        super().__init__()
        self.body, self.shortcut, self.then = nn.Sequential(*body), shortcut, then

    def forward(self, x):
        y = self.body(x)
        y += x if self.shortcut is None else self.shortcut(x)
        return y if self.then is None else self.then(y)


class Gated(nn.Module):
    """No graph holds this forward, so only its submodule is fused."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x) if x.isfinite().all() else x


def network():
    body = [nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, 1, 1), nn.BatchNorm2d(4)]
    tail = Gated(nn.Sequential(nn.Conv2d(4, 2, 1), nn.PReLU()))
    return nn.Sequential(Residual(body, then=nn.PReLU(4)), tail).eval()
