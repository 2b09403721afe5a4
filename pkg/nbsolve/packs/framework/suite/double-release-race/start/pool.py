"""Staging buffers. Each must be given back exactly once."""


class Buffer:
    data = None


class Pool:
    def __init__(self):
        self.free = []

    def take(self):
        return self.free.pop() if self.free else Buffer()

    def give(self, buffer):
        self.free.append(buffer)
