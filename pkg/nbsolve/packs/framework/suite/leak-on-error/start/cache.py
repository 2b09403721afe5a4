"""Keeps decoded shards in buffers, and evicts the oldest."""

from pool import Pool


def read(shard):
    return f"bytes of {shard}"


def decode(raw):
    return raw.upper()


class ShardCache:
    def __init__(self, capacity):
        self.capacity, self.pool, self.buffers = capacity, Pool(), {}

    def get(self, shard):
        if shard not in self.buffers:
            if len(self.buffers) == self.capacity:
                self.pool.give(self.buffers.pop(next(iter(self.buffers))))
            buffer = self.pool.take()
            buffer.data = read(shard)
            buffer.data = decode(buffer.data)
            self.buffers[shard] = buffer
        return self.buffers[shard].data

    def close(self):
        while self.buffers:
            self.pool.give(self.buffers.popitem()[1])
