"""Started by path, since the user's environment need not have nbsolve installed."""

import sys

if __name__ == "__main__":
    del sys.path[0]

    from importlib.util import module_from_spec, spec_from_file_location
    from pathlib import Path

    spec = spec_from_file_location("nbsolve", Path(__file__).parent.with_name("__init__.py"))
    assert spec
    sys.modules["nbsolve"] = module_from_spec(spec)

    from nbsolve.trial.server import serve

    serve(sys.argv.pop())
