"""Trains a regressor, saves every few steps, and carries on by itself from a checkpoint that it finds."""

import argparse
from pathlib import Path

import torch
from torch import nn

CHECKPOINT = Path("runs/last.pt")


def batches(features, targets, size, seed):
    order = torch.randperm(len(features), generator=torch.Generator().manual_seed(seed))
    return [(features[rows], targets[rows]) for rows in order.split(size)]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--save-every", type=int, default=3)
    args = parser.parse_args()

    torch.manual_seed(0)
    features = torch.randn(args.rows, 4)
    targets = features.square().sum(1, keepdim=True)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    step = epoch = 0
    if CHECKPOINT.exists():
        state = torch.load(CHECKPOINT)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step, epoch = state["step"], state["epoch"]

    CHECKPOINT.parent.mkdir(exist_ok=True)
    while step < args.steps:
        todo = batches(features, targets, args.batch, seed=epoch)
        for x, y in todo[: args.steps - step]:
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            step += 1
            if step % args.save_every == 0:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save({**state, "step": step, "epoch": epoch}, CHECKPOINT.with_suffix(".tmp"))
                CHECKPOINT.with_suffix(".tmp").replace(CHECKPOINT)
        epoch += 1


if __name__ == "__main__":
    main()
