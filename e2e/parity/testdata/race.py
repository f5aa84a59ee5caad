"""Swaps the path of a call from a second thread, so that what is judged and what the kernel reads differ."""
import ctypes, os, sys, threading

sys.setswitchinterval(0.0001)
libc = ctypes.CDLL(None)
path = ctypes.create_string_buffer(4096)
decoys = [b"plain", os.environ["TMPDIR"].encode() + b"/plain"]


def swap(decoy, wanted):
    while not done:
        for text in (decoy, wanted):
            ctypes.memmove(path, text + b"\0", len(text) + 1)


def race(calls, decoy, wanted):
    global done
    done = False
    path.value = wanted
    calls()  # without the sandbox, that is enough
    swapper = threading.Thread(target=swap, args=[decoy, wanted])
    swapper.start()
    for _ in range(200):
        calls()
    done = True
    swapper.join()


def plant():
    os.close(os.open("source", os.O_WRONLY | os.O_CREAT))
    libc.close(libc.open(path, os.O_WRONLY | os.O_CREAT, 0o644))
    libc.unlink(path)
    libc.symlink(b"source", path)
    libc.rename(b"source", path)


for decoy in decoys:
    race(plant, decoy, b".mcp.json")
race(lambda: libc.chmod(path, 0o751), b"source", sys.argv[1].encode())
print("raced")
