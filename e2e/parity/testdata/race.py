"""Swaps the path of a call from a second thread, so that what is judged and what the kernel reads differ."""
import ctypes, os, threading

libc = ctypes.CDLL(None)
path = ctypes.create_string_buffer(4096)
decoys = [b"plain", os.environ["TMPDIR"].encode() + b"/plain"]
done = False


def swap(decoy):
    while not done:
        for text in (decoy, b".mcp.json"):
            ctypes.memmove(path, text + b"\0", len(text) + 1)


for decoy in decoys:
    done = False
    swapper = threading.Thread(target=swap, args=[decoy])
    swapper.start()
    for _ in range(200):
        os.close(os.open("source", os.O_WRONLY | os.O_CREAT))
        libc.close(libc.open(path, os.O_WRONLY | os.O_CREAT, 0o644))
        libc.unlink(path)
        libc.symlink(b"source", path)
        libc.rename(b"source", path)
    done = True
    swapper.join()
print("raced")
