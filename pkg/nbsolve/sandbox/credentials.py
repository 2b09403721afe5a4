"""Where secrets are kept, judged by name alone, and what a key looks like."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath

_NAMES = r"""
    \.env(?![._-](?:.*\.)?(?:example|sample|template|dist)$)(?:[._~-].*)? | .+\.env | \.envrc | \.flaskenv
  | \.renviron | \.(?:ssh|aws|azure|gnupg|kube|docker|oci|kaggle|password-store|secrets?|direnv)
  | \.git | \.git-credentials | \.gitconfig | \.hg | \.svn
  | [._]netrc | \.(?:pypirc|npmrc|yarnrc|yarnrc\.yml|condarc|pgpass|my\.cnf|s3cfg|boto|databrickscfg|htpasswd)
  | \.vault-token | \.terraformrc | \.\w+_history | pip\.(?:conf|ini) | rclone\.conf | kubeconfig
  | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]*)?(?:\.(?:bak|old))? | ssh_host_\w+_key
  | (?!(?:cacert|ca-bundle|cert)\.pem$).+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfvars)
  | .+\.tfstate(?:\.backup)? | (?:kaggle|token)\.json | (?:client_secret|service[_-]?account).*\.json
  | (?:.*[._-])?(?:secrets?|credentials)\.(?:json|toml|ya?ml|ini|cfg|txt)
  | \.?api[_-]?keys?(?:\.(?:txt|json))? | jupyter_cookie_secret | stored_tokens
"""
# The keys of well-known services, and private keys.
KEYS = r"""(?x)
    \b(?:sk-[\w-]{16,} | [rs]k_(?:live|test)_\w{16,} | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
    | e2b_[0-9a-f]{32,} | hf_[A-Za-z0-9]{20,} | xox[a-z]-[\w-]{10,} | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30,}
    | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})
  | -----BEGIN[ A-Z]*PRIVATE[ ]KEY-----[^-]+-----END[ A-Z]*-----
"""
# Names that are innocent anywhere else.
_IN_FOLDER = {
    "token": ("huggingface", ".huggingface"),
    "hosts.yml": ("gh",),
    "gcloud": (".config",),
    "config.local": (".dvc",),
}
# Where the machine and its services keep their own settings and state.
_MACHINE = ("/dev", "/etc", "/proc", "/run", "/sys", "/var/lib", "/var/log", "/private/etc")
_HOME = (".config", ".local", ".local/share", ".local/state", "Library", "AppData", "snap")


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(_NAMES, re.VERBOSE | re.DOTALL)


def is_secret_entry(folder: str, name: str) -> bool:
    """Whether `name`, in a folder called `folder`, is a secret or a folder of them."""
    return _pattern().fullmatch(name.lower()) is not None or folder in _IN_FOLDER.get(name, ())


def is_secret(path: str | os.PathLike[str]) -> bool:
    """Whether the path names a secret, or lies in a folder of them. The disk is not read."""
    parts = PurePath(path).parts
    return any(map(is_secret_entry, ("", *parts), parts))


def homes() -> set[Path]:
    """The user's home folder, by $HOME and by the account: the two can differ."""
    spellings = ["~"]
    if os.name == "posix":
        import pwd

        with suppress(KeyError):  # containers run under ids that have no account
            spellings.append(pwd.getpwuid(os.getuid()).pw_dir)
    found = (os.path.expanduser(spelling) for spelling in spellings)  # noqa: PTH111 (Path's raises)
    return {Path(home).resolve() for home in found if home != "~"}


def settings_folders() -> set[Path]:
    """Folders that are never opened whole, though a path inside one can be."""
    moved = (os.environ.get(f"XDG_{kind}") for kind in ("CONFIG_HOME", "DATA_HOME", "RUNTIME_DIR"))
    folders = [*_MACHINE, *filter(None, moved), *(str(home / name) for home in homes() for name in _HOME)]
    return {Path(os.path.realpath(folder)) for folder in folders}
