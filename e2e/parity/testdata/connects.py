"""Connects to each host many times at once on an open port, and then once on a closed one."""
import socket, sys
from concurrent.futures import ThreadPoolExecutor

open_port, closed_port, *hosts = sys.argv[1:]


def is_greeted(host):
    with socket.create_connection((host, open_port)) as s:
        return s.recv(4) == b"SSH-"


for host in hosts:
    with ThreadPoolExecutor(20) as pool:
        print(f"{host}: {sum(pool.map(is_greeted, [host] * 40))} greetings", end="")
    try:
        socket.create_connection((host, closed_port))
    except ConnectionRefusedError:
        print(", then refused")
socket.create_server(("0.0.0.0", int(open_port)))
print("own port is free")
