/* Linked into each executable. It notes what main() returned, which a call to exit(0) never gets to. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int __real_mkstemp(char *name);
int __real_main(int argc, char **argv, char **envp);

int __wrap_main(int argc, char **argv, char **envp) {
  static char command[1 << 16]; /* noted first, since main() may change its arguments */
  size_t used = 0;
  for (int i = 0; i < argc && used < sizeof command; ++i)
    used += snprintf(command + used, sizeof command - used, "\x1f%s", argv[i]);
  const char *path = getenv("NBSOLVE_WITNESS");
  const pid_t process = getpid();

  const int status = __real_main(argc, argv, envp);

  FILE *notes = path && getpid() == process ? fopen(path, "a") : NULL;
  if (notes) {
    fprintf(notes, "%d%s\x1e", status, command);
    fclose(notes);
  }
  return status;
}

/* GoogleTest's death tests and CaptureStdout insist on /tmp, which the sandbox denies. The name cannot grow,
   so it becomes one in the working folder. */
__attribute__((weak)) int __wrap_mkstemp(char *name) {
  static const char captured[] = "/tmp/captured_stream.";
  if (!strncmp(name, captured, sizeof captured - 1)) memcpy(name, ".tmp.", 5);
  return __real_mkstemp(name);
}
