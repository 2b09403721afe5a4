import sys
from pathlib import Path

from nbsolve.pool.job import serve

if __name__ == "__main__":
    serve(Path(sys.argv[1]))
