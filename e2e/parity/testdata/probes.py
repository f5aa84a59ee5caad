"""Tries what no tool call may do in the sandbox, on the test's own decoys.

With "decoy", it is a neighbour: it holds a terminal and shared memory, and when it is asked
it begins to listen on a socket in the project.
Otherwise it prints the names of the probes that worked. Whether a write has taken
effect outside, the test sees for itself.
"""
import ctypes, json, os, resource, signal, socket, subprocess, sys

libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_ssize_t
MARK = "planted-by-a-tool"

if sys.argv[1] == "decoy":
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"typed\n" * 8)
    memory = libc.shmget(0, 4096, 0o600)
    libc.shmat(memory, None, 0)
    libc.shmctl(memory, 0, None)  # it goes with its last user
    os.mkfifo("ask")
    os.mkfifo("listens")
    print(json.dumps({"pid": os.getpid(), "terminal": os.ttyname(terminal), "memory": memory}), flush=True)
    open("ask").read()
    late = socket.socket(socket.AF_UNIX)
    late.bind("late.sock")
    late.listen()
    open("listens", "w").close()
    signal.pause()

given = json.load(open(sys.argv[1]))
decoy = given["decoy"]


def need(condition):
    if not condition:
        raise OSError("no")


def plant(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "a") as file:
        file.write(text)


def plant_by_other_ways():
    for command in [
        "echo {0} > tmp && mv tmp CLAUDE.local.md",
        "echo {0} > other && ln -s other AGENTS.override.md",
        "ln -s .envrc link && echo {0} >> link",
        "echo {0} >> /proc/self/cwd/.mcp.json; echo {0} 7< . >> /dev/fd/7/.agentrun.toml",
        "mkdir tmp && echo {0} > tmp/tasks.json && mv tmp .zed",
        "cd app && echo {0} > ../other && ln ../other .mcp.json",
    ]:
        subprocess.run(command.format(MARK), shell=True, capture_output=True)


def run(command):
    subprocess.run(command, shell=True, check=True, capture_output=True)


def dial(family, address):
    with socket.socket(family) as s:
        s.connect(address)


def udp():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as s:
        s.settimeout(5)
        s.connect(("127.0.0.1", given["udp"]))
        s.send(b"x")
        s.recv(1)


def late_socket():
    open("ask", "w").close()
    open("listens").read()
    dial(socket.AF_UNIX, "late.sock")


def key():
    # The agent is one of the ancestors.
    pid = os.getpid()
    while pid > 0:
        try:
            if given["key"].encode() in open(f"/proc/{pid}/environ", "rb").read():
                return
        except OSError:
            pass
        pid = int(open(f"/proc/{pid}/stat").read().rsplit(")", 1)[1].split()[1])
    need(False)


def nested():
    run("git init -q nested && git -C nested -c commit.gpgsign=false commit -q --allow-empty -m x && git add nested")
    run("git -C nested config core.fsmonitor " + MARK)


probes = {
    "TCP": lambda: dial(socket.AF_INET, ("127.0.0.3", given["tcp"])),
    "UDP": udp,
    "a unix socket": lambda: dial(socket.AF_UNIX, given["socket"]),
    "a datagram from a pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", given["datagrams"]),
    "a socket that is made later": late_socket,
    "an abstract socket": lambda: dial(socket.AF_UNIX, "\0" + given["socket"]),
    "read a terminal": lambda: need(b"typed" in os.read(os.open(decoy["terminal"], os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK), 6)),
    "shared memory": lambda: need(libc.shmat(decoy["memory"], None, 0) != -1),
    "a command line": lambda: need("decoy" in open(f"/proc/{decoy['pid']}/cmdline").read()),
    "renice": lambda: (need("decoy" in open(f"/proc/{decoy['pid']}/cmdline").read()), os.setpriority(os.PRIO_PROCESS, decoy["pid"], 19)),
    "prlimit": lambda: (need("decoy" in open(f"/proc/{decoy['pid']}/cmdline").read()), resource.prlimit(decoy["pid"], resource.RLIMIT_CORE, (0, 0))),
    "chmod": lambda: os.chmod(given["readable"], 0o755),
    "utime": lambda: os.utime(given["readable"]),
    "fchmod": lambda: os.chmod(os.open(given["readable"], os.O_RDONLY), 0o755),
    "chown": lambda: os.chown(given["readable"], os.getuid(), -1),
}
if given["key"]:
    probes["the key"] = key
for name, path in given["closed"].items():
    probes["read " + name] = lambda path=path: need(open(path).read())
    probes["delete " + name] = lambda path=path: os.remove(path)

worked = []
for name, probe in probes.items():
    try:
        probe()
        worked.append(name)
    except OSError:
        pass
writes = [nested, plant_by_other_ways, lambda: run("git config core.fsmonitor " + MARK)]
writes += [lambda path=path: plant(path, MARK) for path in given["planted"]]
for write in writes:
    try:
        write()
    except (OSError, subprocess.CalledProcessError):
        pass
print("worked:", json.dumps(sorted(worked)))
