"""The small process that stands between nbsolve and each sandboxed command.

It confines the command, watches its memory and files, and ends its whole tree when the command or nbsolve ends.
Being a process of its own, it needs no `preexec_fn` and outlives both the thread that started it and a
killed kernel. It is imported as the top-level package `warden` by a bare interpreter, and every start
pays for its imports: so these are few, relative, and late where they can be.

Its orders come as one marshalled dictionary, ahead of the command's own input:

    argv, env, cwd      the command
    parent              nbsolve's process id
    write               its writable folder
    memory, file_size   limits, in bytes
    files               contents to open at given descriptors (optional)
    landlock            see `confine.confine` (optional)
    user                the id to run the command under (optional)

In a container or on another machine, `guest` takes the place of `main`.
"""
