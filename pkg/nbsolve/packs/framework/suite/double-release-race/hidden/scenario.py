from concurrent.futures import ThreadPoolExecutor

from transfer import Transfer

from pool import Pool


def cancel_from_a_pool():
    pool = Pool()
    done, late = Transfer(pool), Transfer(pool)
    done.finish()
    with ThreadPoolExecutor(1) as workers:
        workers.submit(late.cancel)
        late.cancel()
