from threading import Thread

from shards import Shard


def ring():
    shards = [Shard(rank, 10) for rank in range(3)]
    threads = [Thread(target=shards[rank].send, args=(shards[rank - 1], rank)) for rank in (1, 2)]
    for thread in threads:
        thread.start()
    shards[0].send(shards[1], 5)
    for thread in threads:
        thread.join()
    assert [shard.rows for shard in shards] == [6, 16, 8], "rows were lost"
