"""Trains on batches that are split into micro-batches, to save memory."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=12)
parser.add_argument("--micro-batch", type=int, default=4)
args = parser.parse_args()

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 10), nn.Tanh(), nn.Linear(10, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)

for x in torch.randn(8, args.batch, 5):
    y = x[:, :3].argmax(1)
    optimizer.zero_grad()
    parts = list(zip(x.split(args.micro_batch), y.split(args.micro_batch), strict=True))
    for inputs, labels in parts:
        loss = nn.functional.cross_entropy(model(inputs), labels)
        (loss * len(labels) / len(y)).backward()
    optimizer.step()
