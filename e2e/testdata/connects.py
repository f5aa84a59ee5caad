"""Connects to a server of its own, again and again.

time DESCRIPTORS: prints the median seconds of one connect, with that many more descriptors open.
signals: prints how many of 20,000 connects, under a timer signal every 5 ms, seemed to
succeed and had not.
"""
import os, resource, signal, socket, statistics, sys, time

server = socket.create_server(("127.0.0.1", 0))
address = server.getsockname()


def connect():
    """Returns the seconds that it took, or None if the socket is not connected."""
    with socket.socket() as client:
        start = time.perf_counter()
        client.connect(address)
        took = time.perf_counter() - start
        try:
            client.getpeername()
        except OSError:
            return None
        server.accept()[0].close()
        return took


if sys.argv[1] == "time":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    held = [os.dup(0) for _ in range(int(sys.argv[2]))]
    print(statistics.median(connect() for _ in range(1000)))
else:
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    false = sum(connect() is None for _ in range(20_000))
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(false)
