from threading import Thread

from shards import Shard


def exchange():
    left, right = Shard(0, 10), Shard(1, 20)
    other = Thread(target=right.send, args=(left, 2))
    other.start()
    left.send(right, 1)
    other.join()
    assert (left.rows, right.rows) == (11, 19)
