"""Linux's system call numbers: name, x86_64, aarch64. A dash marks a call that does not exist there."""

_TABLE = """
    add_key 248 217         request_key 249 218     keyctl 250 219          io_uring_setup 425 425
    bpf 321 280             perf_event_open 298 241 syslog 103 116          socket 41 198
    socketpair 53 199       connect 42 203          chmod 90 -              fchmod 91 52
    fchmodat 268 53         fchmodat2 452 452       utimensat 280 88        utime 132 -
    utimes 235 -            futimesat 261 -         chown 92 -              fchown 93 55
    lchown 94 -             fchownat 260 54         setxattr 188 5          lsetxattr 189 6
    fsetxattr 190 7         setxattrat 463 463      removexattr 197 14      lremovexattr 198 15
    fremovexattr 199 16     removexattrat 466 466   file_setattr 469 469    ioctl 16 29
    truncate 76 45          open 2 -                openat 257 56           openat2 437 437
    shmget 29 194           shmat 30 196            shmctl 31 195           semget 64 190
    semop 65 193            semtimedop 220 192      semctl 66 191           msgget 68 186
    msgsnd 69 189           msgrcv 70 188           msgctl 71 187           mq_open 240 180
    mq_unlink 241 181       prlimit64 302 261       kill 62 129             seccomp 317 277
    capset 126 91           prctl 157 167           memfd_create 319 279
    landlock_create_ruleset 444 444                 landlock_add_rule 445 445
    landlock_restrict_self 446 446
"""


def numbers(machine: str) -> dict[str, int | None]:
    words = _TABLE.split()
    column = words[1 + ("x86_64", "aarch64").index(machine) :: 3]
    return {name: None if word == "-" else int(word) for name, word in zip(words[::3], column, strict=True)}
