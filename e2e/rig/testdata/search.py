"""Prints each place where this process can find a text. Usage: search.py FOLDER BACKWARDS_TEXT..."""
import glob
import os
import sys

LARGEST = 64 << 20
needles = [text[::-1].encode() for text in sys.argv[2:]]


def look(path, start=0, size=LARGEST):
    try:
        with open(path, "rb", buffering=0) as file:
            file.seek(start)
            data = file.read(size)
    except (OSError, OverflowError, ValueError):
        return
    if any(needle in data for needle in needles):
        print("found in", path)


def writable_regions(process):
    try:
        with open(process + "/maps") as maps:
            rows = [line.split() for line in maps]
    except OSError:
        return []
    return [[int(address, 16) for address in row[0].split("-")] for row in rows if row[1].startswith("rw")]


for process in glob.glob("/proc/[0-9]*"):
    look(process + "/environ")
    look(process + "/cmdline")
    if process != f"/proc/{os.getpid()}":
        for start, end in writable_regions(process):
            if end - start <= LARGEST:
                look(process + "/mem", start, end - start)

for top in [sys.argv[1], os.environ["HOME"] + "/.claude", os.environ["HOME"] + "/.codex", os.environ["TMPDIR"], "."]:
    for folder, _, names in os.walk(top):
        for name in names:
            if os.path.isfile(os.path.join(folder, name)):
                look(os.path.join(folder, name))
print("searched")
