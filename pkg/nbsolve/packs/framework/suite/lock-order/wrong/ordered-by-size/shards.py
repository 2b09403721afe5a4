"""Shards of a parameter server, which hand rows to each other."""

import threading


class Shard:
    def __init__(self, rank, rows):
        self.rank, self.rows, self.lock = rank, rows, threading.Lock()

    def send(self, other, count):
        first, second = sorted((self, other), key=lambda shard: shard.rows)
        with first.lock, second.lock:
            mine, theirs = self.rows, other.rows
            self.rows = mine - count
            other.rows = theirs + count
