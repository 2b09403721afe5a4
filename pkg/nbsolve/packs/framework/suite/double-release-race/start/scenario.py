from threading import Thread

from transfer import Transfer

from pool import Pool


def cancel_while_finishing():
    transfer = Transfer(Pool())
    watchdog = Thread(target=transfer.cancel)
    watchdog.start()
    transfer.finish()
    watchdog.join()
