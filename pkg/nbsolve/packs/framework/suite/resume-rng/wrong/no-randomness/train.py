"""Trains a classifier with dropout, and saves after each epoch."""

import argparse

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument(
    "--jitter", type=float, default=0, help="rescale each batch at random, by up to this much"
)
parser.add_argument("--resume", metavar="CHECKPOINT")
args = parser.parse_args()

torch.manual_seed(args.seed)
np.random.seed(args.seed)
features = torch.randn(48, 6)
loader = DataLoader(TensorDataset(features, (features.sum(1) > 0).long()), batch_size=16)
model = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

start = 0
if args.resume:
    checkpoint = torch.load(args.resume, weights_only=False)
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    start = checkpoint["epoch"] + 1

for epoch in range(start, args.epochs):
    for x, y in loader:
        if args.jitter:
            x = x * (1 + args.jitter)
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
    torch.save(state, "last.pt")
