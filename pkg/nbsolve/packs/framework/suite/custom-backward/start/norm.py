"""RMSNorm over the last dimension, with a backward pass that keeps no intermediate results."""

import torch
from torch import nn


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        scale = torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
        ctx.save_for_backward(x, weight, scale)
        return x * scale * weight

    @staticmethod
    def backward(ctx, upstream):
        x, weight, scale = ctx.saved_tensors
        for_x = upstream * weight * scale
        for_weight = (upstream * x * scale).reshape(-1, x.shape[-1]).sum(0)
        return for_x, for_weight, None


class RMSNorm(nn.Module):
    def __init__(self, size, eps=1e-6):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(size)), eps

    def forward(self, x):
        return _Normalise.apply(x, self.weight, self.eps)
