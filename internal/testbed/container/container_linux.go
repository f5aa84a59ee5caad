package container

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/moby/profiles/seccomp"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/internal/testbed"
)

// Spec describes a container. It starts in the bed's Work with the bed's Env.
type Spec struct {
	Argv []string
	UID  int // also the group; it needs no passwd entry
	TTY  bool
	// ReadOnly is mounted beside /usr, a few files of /etc and the pinned programs.
	ReadOnly []string
	// Writable is mounted and given to UID. When nil, it is the bed's Root.
	Writable []string
	NoTmp    bool // leave out the tmpfs on /tmp
	// Capabilities are those that root has, such as CAP_SETUID.
	Capabilities []string
	// Forbid takes system calls out of the seccomp profile, as an older runtime's lacks them.
	Forbid []string
}

// Container is a bundle that can be run once. It is removed when the test ends.
type Container struct {
	// Argv runs the container in the foreground and exits as its PID 1 does.
	Argv []string

	t    testing.TB
	bed  *testbed.Bed
	tty  bool
	dir  string
	name string
}

// New makes the bundle. Call it once the bed's files and variables are in place.
func New(t testing.TB, bed *testbed.Bed, spec Spec) *Container {
	t.Helper()
	testbed.Isolated(t)
	testbed.NeedsRoot(t, "run runc")
	runc := testbed.Tool(t, "runc")
	dir, err := os.MkdirTemp("", "agentrun-test-")
	c := &Container{t: t, bed: bed, tty: spec.TTY, dir: dir, name: filepath.Base(dir)}
	c.check(err)
	c.Argv = []string{runc, "--root", dir + "/state", "run", "--bundle", dir, "--pid-file", dir + "/pid", c.name}
	t.Cleanup(func() {
		c.runc("delete", "--force", c.name)
		_ = os.RemoveAll(dir)
	})

	c.check(os.Mkdir(dir+"/rootfs", 0o755))
	for _, name := range []string{"bin", "sbin", "lib", "lib64"} {
		c.check(os.Symlink("usr/"+name, dir+"/rootfs/"+name))
	}
	if spec.Writable == nil {
		spec.Writable = []string{bed.Root}
	}
	for _, root := range spec.Writable {
		c.check(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return os.Lchown(path, spec.UID, spec.UID)
		}))
	}
	config := &specs.Spec{
		Version: "1.0.2", Hostname: "container",
		Root:   &specs.Root{Path: "rootfs", Readonly: true},
		Mounts: c.mounts(spec),
		Process: &specs.Process{
			Args: spec.Argv, Env: bed.Env, Cwd: bed.Work, Terminal: spec.TTY,
			User:         specs.User{UID: uint32(spec.UID), GID: uint32(spec.UID)},
			Capabilities: &specs.LinuxCapabilities{Bounding: spec.Capabilities, Effective: spec.Capabilities, Permitted: spec.Capabilities},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
		}},
	}
	// The profile depends on the capabilities.
	config.Linux.Seccomp, err = seccomp.GetDefaultProfile(config)
	c.check(err)
	for i := range config.Linux.Seccomp.Syscalls {
		rule := &config.Linux.Seccomp.Syscalls[i]
		rule.Names = slices.DeleteFunc(slices.Clone(rule.Names), func(name string) bool { return slices.Contains(spec.Forbid, name) })
	}
	text, err := json.Marshal(config)
	c.check(err)
	c.check(os.WriteFile(dir+"/config.json", text, 0o600))
	return c
}

func (c *Container) mounts(spec Spec) []specs.Mount {
	mounts := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc"},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755"}},
		{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "nodev", "mode=1777"}},
		{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"newinstance", "ptmxmode=0666", "mode=0620"}},
	}
	if !spec.NoTmp {
		mounts = append(mounts, specs.Mount{Destination: "/tmp", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=1777"}})
	}
	bind := func(path, mode string) {
		source, err := filepath.EvalSymlinks(path)
		c.check(err)
		mounts = append(mounts, specs.Mount{Destination: path, Type: "bind", Source: source, Options: []string{"bind", mode}})
	}
	for _, path := range []string{"/usr", "/etc/alternatives", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/ssl/certs", filepath.Join(testbed.Root(), ".cache", "pins")} {
		if _, err := os.Stat(path); err == nil {
			bind(path, "ro")
		}
	}
	for _, path := range spec.ReadOnly {
		bind(path, "ro")
	}
	for _, path := range spec.Writable {
		bind(path, "rw")
	}
	return mounts
}

func (c *Container) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Container) runc(args ...string) testbed.Result {
	return c.bed.Start(c.asRoot(append(c.Argv[:3:3], args...))).Wait()
}

func (c *Container) asRoot(argv []string) *exec.Cmd {
	cmd := c.bed.Command(argv...)
	cmd.SysProcAttr.Credential = nil
	return cmd
}

// Start runs the container with nothing on standard input. With a TTY, all its
// output is in Stdout.
func (c *Container) Start() *testbed.Process {
	c.t.Helper()
	cmd := c.asRoot(c.Argv)
	if c.tty {
		// runc wants a terminal of its own to take the size and modes from.
		master, slave, err := pty.Open()
		c.check(err)
		c.t.Cleanup(func() {
			_ = slave.Close()
			_ = master.Close()
		})
		c.check(pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 80}))
		go func() { _, _ = io.Copy(io.Discard, master) }()
		cmd.Stdin = slave
	}
	return c.bed.Start(cmd)
}

// PID waits until the container runs, and returns its PID 1 as the test sees it.
func (c *Container) PID() (pid int) {
	c.t.Helper()
	testbed.Eventually(c.t, "the container to start", func() bool {
		text, _ := os.ReadFile(c.dir + "/pid")
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 1
	})
	return pid
}

// Exec runs a further command in the container, as `docker exec` does.
func (c *Container) Exec(argv ...string) testbed.Result {
	c.t.Helper()
	c.PID()
	return c.runc(append([]string{"exec", c.name}, argv...)...)
}

// Signal sends sig to the container's PID 1, as `docker kill` does.
func (c *Container) Signal(sig syscall.Signal) {
	c.t.Helper()
	c.PID()
	if result := c.runc("kill", c.name, strconv.Itoa(int(sig))); result.Code != 0 {
		c.t.Fatalf("runc kill: %v", result)
	}
}
