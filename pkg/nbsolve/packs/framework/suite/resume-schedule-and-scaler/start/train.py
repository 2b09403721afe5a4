"""Trains with a warm-up, a cosine decay and, with --scale, the loss scaling of mixed precision."""

import argparse
import math

import torch
from torch import nn


class Trainer:
    def __init__(self, args):
        torch.manual_seed(1)
        self.args, self.step = args, 0
        self.features = torch.randn(args.steps, 8, 5)
        self.model = nn.Sequential(nn.Linear(5, 8), nn.GELU(), nn.Linear(8, 5))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.03)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimizer, self.rate)
        self.scaler = torch.amp.GradScaler("cpu", init_scale=256, growth_interval=3, enabled=args.scale)

    def rate(self, step):
        return min((step + 1) / self.args.warmup, (1 + math.cos(math.pi * step / self.args.steps)) / 2)

    def save(self):
        state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        torch.save({**state, "step": self.step}, f"step_{self.step}.pt")

    def load(self, path):
        state = torch.load(path)
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.step = state["step"]

    def train(self):
        for x in self.features[self.step :]:
            self.optimizer.zero_grad()
            self.scaler.scale(nn.functional.mse_loss(self.model(x), x)).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.step += 1
            if self.step % 4 == 0:
                self.save()
            self.scheduler.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--warmup", type=int, default=6)
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--resume-from")
    trainer = Trainer(parser.parse_args())
    if trainer.args.resume_from:
        trainer.load(trainer.args.resume_from)
    trainer.train()
