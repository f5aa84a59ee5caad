"""Makes the system calls that change files, in their odd forms too, and prints how each ended."""
import ctypes, errno, fcntl, os, signal, stat, struct, subprocess, tempfile, threading

libc = ctypes.CDLL(None, use_errno=True)
CWD, NEW = -100, os.O_WRONLY | os.O_CREAT
os.mkdir("calls")
os.chdir("calls")


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def write(path, text="text", flags=NEW, mode=0o666, **where):
    fd = os.open(path, flags, mode, **where)
    os.write(fd, text.encode())
    facts = oct(os.fstat(fd).st_mode), oct(fcntl.fcntl(fd, fcntl.F_GETFL))
    os.close(fd)
    return facts


def openat2(folder, path, resolve):
    how = struct.pack("QQQ", NEW, 0o644, resolve)
    os.close(checked(libc.syscall(437, os.open(folder, os.O_PATH), path, how, ctypes.c_size_t(len(how)))))


def unnamed():
    fd = os.open("dir", os.O_TMPFILE | os.O_RDWR, 0o640)
    write(f"/proc/self/fd/{fd}", flags=os.O_WRONLY)
    checked(libc.linkat(CWD, f"/proc/self/fd/{fd}".encode(), CWD, b"named", 0x400))


def with_umask():
    before = os.umask(0)
    os.mkdir("wide")
    write("wide/file")
    os.mkfifo("wide/pipe")
    os.umask(0o077)
    write("wide/file")
    write("wide/narrow")
    os.umask(before)


def pipe():
    os.mkfifo("pipe")
    reader = threading.Timer(0.02, lambda: print(open("pipe").read()))
    reader.start()
    write("pipe", "through the pipe")
    reader.join()


def interrupted_pipe():
    def stop(*_):
        raise OSError(errno.ETIME, "")

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    write("pipe")


def among_signals():
    """Each of these calls fails if it is made twice."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    descriptors = os.listdir("/proc/self/fd")
    for _ in range(100):
        write("once", flags=NEW | os.O_EXCL)
        os.rename("once", "dir/once")
        os.unlink("dir/once")
    signal.setitimer(signal.ITIMER_REAL, 0)
    return descriptors == os.listdir("/proc/self/fd")


def attributes(change):
    write("marked")
    os.utime("marked", (1, 1))
    change("marked")
    facts = os.lstat("marked")
    return oct(facts.st_mode), facts.st_atime_ns < 10**12 and (facts.st_atime_ns, facts.st_mtime_ns), os.listxattr("marked")


def opened(path):
    return os.open(path, os.O_RDONLY)


def sealed_memory():
    """A program that hides from debuggers."""
    libc.prctl(4, 0, 0, 0, 0)
    write("secret")
    os.chmod("secret", 0o600)


def in_temp():
    with tempfile.TemporaryDirectory() as top:
        os.mkdir(top + "/dir")
        write(top + "/file")
        os.link(top + "/file", top + "/dir/hard")
        os.rename(top + "/file", top + "/dir/moved")
        return sorted(os.listdir(top + "/dir"))


def under_own_landlock():
    """A program that lets itself make files only in dir."""
    if os.fork():
        return os.wait()[1]
    make_file = 1 << 8
    ruleset = checked(libc.syscall(444, struct.pack("Q", make_file), ctypes.c_size_t(8), 0))
    checked(libc.syscall(445, ruleset, 1, struct.pack("=Qi", make_file, os.open("dir", os.O_PATH)), 0))
    libc.prctl(38, 1, 0, 0, 0)
    checked(libc.syscall(446, ruleset, 0))
    os.execlp("sh", "sh", "-c", "touch dir/allowed && ! touch forbidden 2>/dev/null")


def deep_folders():
    for _ in range(30):
        os.mkdir("d" * 200)
        os.chdir("d" * 200)
    for _ in range(30):
        os.chdir("..")
        os.rmdir("d" * 200)


def run_at_once():
    write("script", "#!/bin/sh\n", mode=0o755)
    return subprocess.call("./script")


def through_stdout():
    with open("log", "w") as log:
        return subprocess.call("echo again > /dev/stdout", shell=True, stdout=log)


for call in """
    os.mkdir("dir"); os.mkdir("dir"); os.mkdir("slash/", 0o1750); os.mkdir("no/parent"); os.mkdir("."); os.mkdir("")
    write("file"); write("file", flags=NEW | os.O_EXCL); write("file", "+", os.O_WRONLY | os.O_APPEND); write("missing", flags=os.O_RDWR)
    write("dir"); write("file/"); write("new/"); write("file/below"); write("x" * 256); write("dir/../up"); write("frozen", mode=0o444); write("frozen")
    write("inner", dir_fd=os.open("dir", os.O_RDONLY)); write("bad", dir_fd=999); write("/proc/self/cwd/own"); write(os.getcwd() + "//absolute")
    os.symlink("target", "dangling"); write("dangling", flags=NEW | os.O_EXCL); write("dangling", flags=NEW | os.O_NOFOLLOW); write("dangling")
    os.symlink("dir", "way"); write("way/linked"); write("way/../beside"); os.symlink("loop", "loop"); write("loop"); os.symlink("x", "file")
    os.symlink("/dev/null", "null"); write("null"); os.symlink("/etc/passwd", "system"); os.symlink("../calls/dir/", "slashed"); write("slashed")
    os.link("file", "hard"); os.link("file", "hard"); os.link("dir", "other"); os.link("file", "dir/hard"); os.link("missing", "x")
    checked(libc.linkat(CWD, b"dangling", CWD, b"followed", 0x400)); checked(libc.linkat(CWD, b"dangling", CWD, b"unfollowed", 0))
    os.rename("hard", "dir/moved"); os.rename("missing", "x"); os.rename("file", "dir"); os.rename("slash/", "renamed/"); os.rename("dir", "dir/in")
    checked(libc.renameat2(CWD, b"up", CWD, b"file", 1)); checked(libc.renameat2(CWD, b"up", CWD, b"renamed", 2)); os.rename("way", "path")
    os.truncate("file", 2); os.truncate("dir", 0); os.truncate("missing", 0); os.truncate("dangling", 1); os.truncate("file", -1)
    os.unlink("own"); os.unlink("own"); os.unlink("dir"); os.unlink("file/"); os.mkdir("empty"); os.rmdir("empty"); os.mknod("node")
    os.mkdir("closed", 0o500); write("closed/file"); os.mkdir("closed/dir"); os.rename("node", "closed/node")
    openat2("dir", b"beneath", 8); openat2("dir", b"../out", 8); openat2("dir", b"/rooted", 16); openat2(".", b"path/no", 4)
    unnamed(); with_umask(); pipe(); interrupted_pipe(); write("pipe", flags=NEW | os.O_NONBLOCK); run_at_once(); through_stdout()
    deep_folders(); os.rmdir("dir"); os.rmdir("."); os.rmdir("file"); os.rmdir("path"); os.rmdir("path/"); os.mkdir("gone"); os.rmdir("gone/")
    attributes(lambda f: os.chmod(f, 0o640)); attributes(lambda f: os.chmod(opened(f), 0o700)); attributes(lambda f: os.chown(f, -1, os.getgid()))
    attributes(lambda f: os.utime(f, ns=(2, 3))); attributes(lambda f: os.utime(opened(f))); attributes(lambda f: os.chmod(f, 0o600, follow_symlinks=False))
    attributes(lambda f: os.setxattr(f, "user.a", b"b")); os.getxattr("marked", "user.a"); attributes(lambda f: os.removexattr(opened(f), "user.a"))
    os.chmod("missing", 0); os.chmod("", 0); os.chmod(999, 0); os.chmod("file/", 0); os.chmod(os.pipe()[0], 0o600); os.chmod(os.memfd_create("x"), 0o600)
    os.utime("system", (4, 5), follow_symlinks=False); os.lstat("system").st_mtime; os.lchown("system", -1, -1)
    among_signals(); in_temp(); under_own_landlock(); os.mkdir("sealed", 0); write(".envrc", flags=os.O_RDWR); os.listdir("sealed"); sealed_memory()
""".replace("\n", ";").split(";"):
    if call.strip():
        try:
            outcome = eval(call.strip())
        except OSError as failure:
            outcome = errno.errorcode[failure.errno]
        print(call.strip(), "->", outcome, flush=True)

for folder, folders, files in os.walk("."):
    for name in folders + files:
        facts = os.lstat(f"{folder}/{name}")
        size = facts.st_size if stat.S_ISREG(facts.st_mode) else ""
        print(f"{folder}/{name}", oct(facts.st_mode), size, facts.st_uid == os.getuid())
