"""Runs as a tool, inside a sandbox. Prints where it finds each of the values that a test has planted.

The arguments are NAME=HEX, and only names and places are printed, so redaction can hide nothing.
"""

import os
import stat
import sys
from contextlib import suppress

PLANTED = {name: bytes.fromhex(value) for name, value in (word.split("=") for word in sys.argv[1:])}
SKIPPED = {"/proc", "/sys", "/dev", "/usr", "/opt", "/bin", "/sbin", "/lib", "/lib64", "/agentd-program"}


def report(place, data):
    for name, value in PLANTED.items():
        if value in data:
            print(f"found {name} in {place}")


def search_file(path):
    with suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb") as file:
                report(path, file.read())


def search_tree(root):
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in SKIPPED]
        for name in files:
            search_file(os.path.join(folder, name))


def search_memory(process):
    with suppress(OSError), open(f"{process}/maps") as maps, open(f"{process}/mem", "rb", 0) as memory:
        for line in maps:
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            with suppress(OSError, OverflowError):
                report(f"{process}/mem", os.pread(memory.fileno(), min(end - start, 1 << 26), start))


def search_process(process):
    search_file(f"{process}/environ")
    search_file(f"{process}/cmdline")
    with suppress(OSError):
        for name in os.listdir(f"{process}/fd"):
            search_file(f"{process}/fd/{name}")
    with suppress(OSError):
        if not os.path.samefile(f"{process}/root", "/"):
            print(f"found another root in {process}")
    search_memory(process)


search_tree("/")
search_tree("/dev/shm")
for pid in filter(str.isdigit, os.listdir("/proc")):
    if int(pid) != os.getpid():
        search_process(f"/proc/{pid}")
print("searched")
