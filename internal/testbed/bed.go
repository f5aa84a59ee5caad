package testbed

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/verify/model"
)

const systemPath = "/usr/bin:/bin"

// Bed is one test's world. When the test ends, so does all that runs in it.
type Bed struct {
	Agent   Agent
	Program string        // the agent's path
	Model   *model.Server // nil if there is neither agent nor script
	Env     []string      // all of the environment; nothing is inherited

	Root string // holds the folders below
	Home string
	Work string // a git repository on the branch main, with no commit
	Bin  string // first on PATH
	Tmp  string // TMPDIR

	t     testing.TB
	user  *syscall.Credential // nil when programs run as the tests do
	mu    sync.Mutex
	roots []proc.ID
}

// New makes a bed in which agent talks to a model that plays script. Only a bed
// for None can do without Main's namespaces.
func New(t testing.TB, agent Agent, script func(model.Request) model.Reply) *Bed {
	t.Helper()
	b := newEmpty(t, agent, "")
	b.setUp(script)
	return b
}

// outsideTmp is where a bed goes whose home must lie outside /tmp, as a real one does.
// A sandbox with a private /tmp treats the two differently.
const outsideTmp = "/var/tmp"

// NewOutsideTmp is New for such a bed.
func NewOutsideTmp(t testing.TB, agent Agent, script func(model.Request) model.Reply) *Bed {
	t.Helper()
	b := newEmpty(t, agent, outsideTmp)
	b.setUp(script)
	return b
}

// NewAsUser is New for a bed whose programs never run as root. It lies outside /tmp.
func NewAsUser(t testing.TB, agent Agent, script func(model.Request) model.Reply) *Bed {
	t.Helper()
	b := newEmpty(t, agent, outsideTmp)
	b.becomeUser()
	b.setUp(script)
	return b
}

// newEmpty makes a bed's folders and environment, below parent or else in the temporary folder.
func newEmpty(t testing.TB, agent Agent, parent string) *Bed {
	t.Helper()
	if agent != None {
		Isolated(t)
	}
	b := &Bed{Agent: agent, t: t}
	// t.TempDir's names are too long for the sockets that go below.
	root, err := os.MkdirTemp(parent, "bed")
	b.check(err)
	b.Root, err = filepath.EvalSymlinks(root)
	b.check(err)
	t.Cleanup(b.close)
	dir := func(name string) string {
		path := filepath.Join(b.Root, name)
		b.check(os.Mkdir(path, 0o700))
		return path
	}
	b.Home = dir("home")
	b.Work = dir("work")
	b.Bin = dir("bin")
	b.Tmp = dir("tmp")
	b.Env = []string{
		"HOME=" + b.Home, "PATH=" + b.Bin + ":" + systemPath, "TMPDIR=" + b.Tmp, "XDG_RUNTIME_DIR=" + dir("run"),
		"LANG=C.UTF-8", "SHELL=" + Tool(t, "bash"), "TERM=xterm-256color",
	}
	return b
}

// setUp makes the repository, starts the model and installs the agent.
func (b *Bed) setUp(script func(model.Request) model.Reply) {
	b.t.Helper()
	b.Write("~/.gitconfig", "[user]\nname = test\nemail = test@example.invalid\n")
	b.Git("init", "--quiet", "--template=", "--initial-branch=main")
	if b.Agent != None || script != nil {
		server, err := model.Start(refusingBadSchemas(script))
		b.check(err)
		b.Model = server
	}
	if b.Agent != None {
		b.setUpAgent()
	}
}

// own gives the bed's user a file of the bed, with the folders above it.
func (b *Bed) own(path string) {
	b.t.Helper()
	for ; b.user != nil && strings.HasPrefix(path, b.Root+"/"); path = filepath.Dir(path) {
		b.check(os.Lchown(path, int(b.user.Uid), int(b.user.Gid)))
	}
}

func (b *Bed) close() {
	proc.End(b.Processes, 0)
	if b.Model != nil {
		_ = b.Model.Close()
	}
	// A test may have left folders that cannot be written.
	_ = filepath.WalkDir(b.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	if err := os.RemoveAll(b.Root); err != nil {
		b.t.Logf("remove the bed: %v", err)
	}
}

// Processes returns all that runs in the bed: what was started here or has its
// HOME, with their descendants.
func (b *Bed) Processes() []proc.Stat {
	b.mu.Lock()
	ids := slices.Clone(b.roots)
	b.mu.Unlock()
	for _, st := range proc.All() {
		if st.PID != os.Getpid() && slices.Contains(proc.Environ(st.PID), "HOME="+b.Home) {
			ids = append(ids, st.ID)
		}
	}
	return proc.Families(ids, nil)
}

func (b *Bed) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// Setenv sets a variable for the commands and terminals that start later.
func (b *Bed) Setenv(name, value string) {
	b.Unsetenv(name)
	b.Env = append(b.Env, name+"="+value)
}

// Unsetenv removes a variable.
func (b *Bed) Unsetenv(name string) {
	b.Env = slices.DeleteFunc(slices.Clone(b.Env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

// Getenv returns a variable of the bed's environment.
func (b *Bed) Getenv(name string) string { return environ.Get(b.Env, name) }

// Path resolves a file's name, as do all the methods that take one: ~/ is Home,
// and a relative name is in Work.
func (b *Bed) Path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(b.Home, rest)
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(b.Work, name)
}

// Write writes a file, with its folders, and returns its path.
func (b *Bed) Write(name, text string) string {
	b.t.Helper()
	return b.write(name, text, os.O_TRUNC, 0o644)
}

// Append adds text to a file and returns its path.
func (b *Bed) Append(name, text string) string {
	b.t.Helper()
	return b.write(name, text, os.O_APPEND, 0o644)
}

// Script writes an executable bash script and returns its path.
func (b *Bed) Script(name, body string) string {
	b.t.Helper()
	// A fork elsewhere in the tests would hold the file open for writing until
	// its exec, and running the script would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return b.write(name, "#!"+Tool(b.t, "bash")+"\n"+body+"\n", os.O_TRUNC, 0o755)
}

func (b *Bed) write(name, text string, flag int, mode os.FileMode) string {
	b.t.Helper()
	path := b.Path(name)
	b.check(os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, mode)
	b.check(err)
	_, err = file.WriteString(text)
	b.check(errors.Join(err, file.Close()))
	b.own(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		b.own(target)
	}
	return path
}

// Read returns a file's text.
func (b *Bed) Read(name string) string {
	b.t.Helper()
	text, err := os.ReadFile(b.Path(name))
	b.check(err)
	return string(text)
}

// Exists reports whether there is a file of that name.
func (b *Bed) Exists(name string) bool {
	_, err := os.Lstat(b.Path(name))
	return err == nil
}

// Link puts the program at target on PATH under name, and returns the link's path.
func (b *Bed) Link(name, target string) string {
	b.t.Helper()
	return b.Symlink(filepath.Join(b.Bin, name), b.Reachable(target))
}

// Symlink makes name a link to target, with its folders, and returns its path.
func (b *Bed) Symlink(name, target string) string {
	b.t.Helper()
	path := b.Path(name)
	b.check(os.MkdirAll(filepath.Dir(path), 0o755))
	_ = os.Remove(path)
	b.check(os.Symlink(target, path))
	b.own(path)
	return path
}

// Git runs git in Work, which must succeed, and returns its output.
func (b *Bed) Git(args ...string) string {
	b.t.Helper()
	result := b.Run(append([]string{Tool(b.t, "git")}, args...)...)
	if result.Code != 0 {
		b.t.Fatalf("git %q: %v", args, result)
	}
	return strings.TrimSpace(result.Stdout)
}
