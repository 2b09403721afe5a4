"""An upload of one buffer, which either finishes or is cancelled, on any thread."""

import threading


class Transfer:
    def __init__(self, pool):
        self.pool, self.buffer, self.over = pool, pool.take(), False
        self.lock = threading.Lock()

    def finish(self):
        self._end()

    def cancel(self):
        self._end()

    def _end(self):
        with self.lock:
            if self.over:
                return
            self.over = True
        self.pool.give(self.buffer)
