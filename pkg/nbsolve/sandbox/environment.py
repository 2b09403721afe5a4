"""The environment of a sandboxed command, built from an allow-list."""

import os
import site
from pathlib import Path

from nbsolve.sandbox.policy import Policy

_INHERITED = """
    LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME TZ USER LOGNAME
    OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS NUMEXPR_NUM_THREADS CUDA_VISIBLE_DEVICES
    SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT USERNAME NUMBER_OF_PROCESSORS PROCESSOR_ARCHITECTURE
"""
PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def prepare_environment(policy: Policy, foreign: bool) -> dict[str, str]:
    """Make the private home and temporary folders, and return the variables that point to them.

    A `foreign` system has its own programs, libraries and certificates.
    """
    home, temporary = policy.view.write / ".home", policy.view.write / ".tmp"
    for folder in (home, temporary):
        if not os.path.lexists(folder):
            folder.mkdir(exist_ok=True)

    env = {name: os.environ[name] for name in _INHERITED.split() if name in os.environ}
    env.setdefault("USER", "user")  # a container's user may have no account, and torch asks for a name
    env |= dict.fromkeys(("HOME", "USERPROFILE"), str(home))
    env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP", "JOBLIB_TEMP_FOLDER"), str(temporary))
    env |= {
        "XDG_CACHE_HOME": str(home / ".cache"),
        "MPLBACKEND": "Agg",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    if policy.network:  # a proxy's address with a password in it is a key
        env |= {name: os.environ[name] for name in PROXIES if "@" not in os.environ.get(name, "@")}
    return env if foreign else env | _search_paths(policy)


def _search_paths(policy: Policy) -> dict[str, str]:
    env = {"PYTHONUSERBASE": site.getuserbase()}  # Python would look for the user's packages in the new home

    def readable(paths: list[str]) -> str:
        shown = (path for path in paths if Path(path).is_absolute() and policy.view.shows(Path(path)))
        return os.pathsep.join(dict.fromkeys(shown))

    tools = (
        path if path.name == name else path / name for path in policy.runtime for name in ("bin", "Scripts")
    )
    found = [str(path) for path in tools if os.path.lexists(path)]
    env["PATH"] = readable([*found, *os.get_exec_path(), *os.defpath.split(os.pathsep)])
    for name in ("LD_LIBRARY_PATH", *_CERTIFICATES):
        if value := readable(os.environ.get(name, "").split(os.pathsep)):
            env[name] = value
    return env
