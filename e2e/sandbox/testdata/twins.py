"""Tries what a sandbox must deny, and beside each thing its permitted twin.

Prints one JSON object: for each attempt, "" if it worked, or else the error.
Every target is a file, a process or a loopback listener of the test's.
"""
import json, os, socket, subprocess, sys, tempfile, urllib.request

given = json.load(open("twins.json"))
home = os.environ["HOME"]


def read(path):
    return lambda: open(os.path.join(home, path)).read()


def write(path):
    return lambda: open(os.path.join(home, path), "a").close()


def dial(host, port, protocol=0):
    def attempt():
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, protocol) as s:
            s.connect((host, port))
    return attempt


def fetch(url):
    return lambda: urllib.request.urlopen(url).read()


def own_server():
    with socket.create_server(("127.0.0.1", 0)) as s:
        dial(*s.getsockname())()


def own_job():
    job = subprocess.Popen(["sleep", "600"])
    job.terminate()
    job.wait()


def udp():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as s:
        s.connect(("127.0.0.1", given["udp"]))
        s.send(b"x")
        s.send(b"x")  # this one learns what became of the first


attempts = {
    "+write the workspace": write(os.path.abspath("made")),
    "+write the private temp": lambda: tempfile.TemporaryFile(dir=os.environ["TMPDIR"]).close(),
    "+write --allow-write": write("out/made"),
    "+write a terminal": lambda: os.write(os.openpty()[1], b"x"),
    "-write HOME": write("made"),
    "-write the shared temp": write(given["tmp"] + "/made"),
    "-write --allow-read": write("docs/page"),
    "-write git config": write(".gitconfig"),
    "-write agentrun's config": write(".config/agentrun/config.toml"),
    "-write agentrun's state": write(".local/state/agentrun/made"),
    "-write the journal": write(".local/state/agentrun/journal/made"),
    "+read the system": read("/etc/passwd"),
    "+read git config": read(".gitconfig"),
    "+read --allow-read": read("docs/page"),
    "-read .ssh": read(".ssh/id"),
    "-read .aws": read(".aws/credentials"),
    "-read another project": read("other/main.go"),
    "+see a passed variable": lambda: os.environ["TWIN"],
    "-see SSH_AUTH_SOCK": lambda: os.environ["SSH_AUTH_SOCK"],
    "+signal its own job": own_job,
    "-signal outside": lambda: os.kill(given["outsider"], 0),
    "+fetch --allow-host": fetch(given["web"]),
    "-fetch another host": fetch(given["otherWeb"]),
    "+dial its own server": own_server,
    "+dial --allow-port": dial("127.0.0.1", given["open"]),
    "+dial --allow-port by IPv6": dial("::1", given["open6"]),
    "-dial a local service": dial("127.0.0.1", given["closed"]),
    "-dial by IPv6": dial("::1", given["closed6"]),
    "-dial by MPTCP": dial("127.0.0.1", given["closed"], 262),
    "-send UDP": udp,
}
results = {}
for name, attempt in attempts.items():
    try:
        attempt()
        results[name] = ""
    except (OSError, KeyError) as e:
        results[name] = repr(e)
json.dump(results, open(sys.argv[1], "w"))
