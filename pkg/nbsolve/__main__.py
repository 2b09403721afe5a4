import sys

from nbsolve.cli import program

if __name__ == "__main__":
    sys.exit(program())
