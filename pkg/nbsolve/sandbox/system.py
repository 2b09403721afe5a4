"""The parts of the operating system that programs need. Nothing else of it is readable."""

import sys
from functools import cache
from glob import glob
from pathlib import Path

# Not /usr whole: containers keep their application, and its secrets, in /usr/src.
_PROGRAMS = """
    /bin /sbin /lib /lib32 /lib64 /nix/store /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec
    /usr/include /usr/share /usr/*-linux-gnu /usr/local/bin /usr/local/lib /usr/local/lib64 /usr/local/libexec
    /usr/local/include /usr/local/share /usr/local/cuda*
"""
_SETTINGS = """
    /etc/alternatives /etc/fonts /etc/group /etc/hosts /etc/ld.so.* /etc/ld-musl-* /etc/locale.alias
    /etc/localtime /etc/matplotlibrc /etc/mime.types /etc/nsswitch.conf /etc/os-release /etc/passwd
    /etc/protocols /etc/python3* /etc/services /etc/ssl/openssl.cnf /etc/timezone /etc/crypto-policies
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/ca-bundle.pem /etc/ca-certificates/extracted /etc/pki/ca-trust
    /etc/pki/tls/cert.pem /etc/pki/tls/certs/ca-bundle.crt /etc/pki/tls/openssl.cnf /var/cache/fontconfig
"""
_DNS = "/etc/resolv.conf /etc/host.conf /etc/gai.conf"
# Thread pools size themselves by these.
_LINUX = """
    /sys/devices/system/cpu /sys/devices/system/node /sys/kernel/mm/transparent_hugepage
    /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_*
"""
# Not the node for displays, nor capabilities 1 and 2, which configure and monitor MIG. /dev/dxg is WSL's.
_GPU_DEVICES = """
    /dev/nvidiactl /dev/nvidia[0-9]* /dev/nvidia-uvm* /dev/dxg
    /dev/nvidia-caps/nvidia-cap[3-9] /dev/nvidia-caps/nvidia-cap[1-9][0-9]*
"""
# CUDA does not start unless it can find its modules and cards in /sys. libcuda is usually under /usr/lib.
_GPU_DRIVER = """
    /sys/module/nvidia* /sys/bus/pci /sys/devices/pci* /sys/devices/system/memory
    /usr/local/nvidia /run/opengl-driver
"""
_MACOS = """
    /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Developer
    /Library/Fonts /Library/Frameworks /Applications/Xcode.app /var/db/dyld /var/db/timezone /var/select
    /var/db/xcode_select_link /opt/homebrew/bin /opt/homebrew/Cellar /opt/homebrew/include /opt/homebrew/lib
    /opt/homebrew/opt /opt/homebrew/share /opt/homebrew/etc/ca-certificates
    /opt/homebrew/etc/openssl*/cert.pem /usr/local/Cellar /usr/local/opt
"""


@cache
def system_paths(network: bool, gpu: bool) -> tuple[Path, ...]:
    lists = (_PROGRAMS, _SETTINGS, _MACOS if sys.platform == "darwin" else _LINUX, _DNS if network else "")
    return _found(" ".join([*lists, _GPU_DRIVER if gpu else ""]))


def gpu_devices() -> tuple[Path, ...]:
    """Never cached: the driver makes some of its nodes when it is first used."""
    return _found(_GPU_DEVICES)


def _found(patterns: str) -> tuple[Path, ...]:
    return tuple(Path(path) for pattern in patterns.split() for path in glob(pattern))  # noqa: PTH207
