"""An upload of one buffer, which either finishes or is cancelled, on any thread."""


class Transfer:
    def __init__(self, pool):
        self.pool, self.buffer, self.over = pool, pool.take(), False

    def finish(self):
        self._end()

    def cancel(self):
        self._end()

    def _end(self):
        if not self.over:
            self.over = True
            self.pool.give(self.buffer)
