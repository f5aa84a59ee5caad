package testbed

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// accounts makes ordinary users when the tests run as root. All that it changes
// is a mount in Main's private mount namespace.
var accounts struct {
	mu sync.Mutex
	// folder is a tmpfs. It holds the copies of the account files that are mounted
	// over the system's, and the mounts that make closed folders reachable.
	folder  string
	lastUID int
	exposed map[string]string // where each closed folder is mounted
}

// accountFiles are the system's files that a new user is entered in.
var accountFiles = []string{"/etc/passwd", "/etc/group"}

// newAccount enters a user with this home and shell, and returns its id. The
// kernel counts a user's processes across namespaces, so ids start at random.
func newAccount(home, shell string) (uid int, err error) {
	accounts.mu.Lock()
	defer accounts.mu.Unlock()
	if accounts.folder == "" {
		if err := mountAccountFiles(); err != nil {
			return 0, err
		}
		accounts.lastUID = 30_000 + rand.IntN(30_000)
	}
	accounts.lastUID++
	uid = accounts.lastUID
	name := "user" + strconv.Itoa(uid)
	return uid, errors.Join(
		appendLine("/etc/passwd", fmt.Sprintf("%s:x:%d:%d::%s:%s", name, uid, uid, home, shell)),
		appendLine("/etc/group", fmt.Sprintf("%s:x:%d:", name, uid)),
	)
}

func mountAccountFiles() error {
	folder, err := os.MkdirTemp("", "testbed-accounts")
	if err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", folder, "tmpfs", 0, "mode=0755"); err != nil {
		return errors.Join(err, os.Remove(folder))
	}
	for _, path := range accountFiles {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		private := filepath.Join(folder, filepath.Base(path))
		if err := os.WriteFile(private, text, 0o644); err != nil {
			return err
		}
		if err := unix.Mount(private, path, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	accounts.folder = folder
	accounts.exposed = map[string]string{}
	return nil
}

func appendLine(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

// reachable returns a path by which any user reaches the file at path. Where a
// folder above it is closed, as /root is, the part below is mounted elsewhere.
func reachable(path string) (string, error) {
	below := path // the entry of the lowest closed folder that leads to path
	for ; below != "/"; below = filepath.Dir(below) {
		info, err := os.Stat(filepath.Dir(below))
		if err != nil {
			return "", err
		}
		if info.Mode()&0o001 == 0 {
			break
		}
	}
	if below == "/" {
		return path, nil
	}
	mounted, err := expose(below)
	return mounted + strings.TrimPrefix(path, below), err
}

func expose(path string) (string, error) {
	accounts.mu.Lock()
	defer accounts.mu.Unlock()
	if mounted, ok := accounts.exposed[path]; ok {
		return mounted, nil
	}
	mounted := filepath.Join(accounts.folder, strconv.Itoa(len(accounts.exposed)), filepath.Base(path))
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(mounted), 0o755); err != nil {
		return "", err
	}
	if info.IsDir() {
		err = os.Mkdir(mounted, 0o755)
	} else {
		err = os.WriteFile(mounted, nil, 0o644)
	}
	if err != nil {
		return "", err
	}
	accounts.exposed[path] = mounted
	return mounted, unix.Mount(path, mounted, "", unix.MS_BIND|unix.MS_REC, "")
}

// removeAccounts removes the mount point. Nothing below it is ever removed by
// name, since the mounts there show folders of the developer's.
func removeAccounts() {
	if accounts.folder != "" {
		_ = unix.Unmount(accounts.folder, unix.MNT_DETACH)
		_ = os.Remove(accounts.folder)
	}
}

// becomeUser has the bed's programs run as a new ordinary user, if the tests run as root.
func (b *Bed) becomeUser() {
	b.t.Helper()
	if os.Getuid() != 0 {
		return
	}
	Isolated(b.t)
	uid, err := newAccount(b.Home, b.Getenv("SHELL"))
	if err != nil {
		Missing(b.t, "cannot make an ordinary user: %v", err)
	}
	b.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
	b.check(filepath.WalkDir(b.Root, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, uid, uid))
	}))
}

// Reachable returns a path by which the bed's user reaches a file outside the bed.
func (b *Bed) Reachable(path string) string {
	b.t.Helper()
	if b.user == nil || strings.HasPrefix(path, b.Root+"/") {
		return path
	}
	path, err := reachable(path)
	b.check(err)
	return path
}

// LayOverEtc changes cmd so that it sees the files below folder in /etc, as it
// would a policy of an administrator's. Nothing else sees them.
func (b *Bed) LayOverEtc(cmd *exec.Cmd, folder string) {
	b.t.Helper()
	NeedsRoot(b.t, "lay files over /etc")
	// An overlay does not show the mounts below its layers.
	for _, path := range accountFiles {
		b.Write(filepath.Join(folder, filepath.Base(path)), b.Read(path))
	}
	id := strconv.Itoa(int(b.user.Uid))
	const script = `mount -t overlay overlay -o "lowerdir=$0:/etc" /etc && exec "$@"`
	cmd.Args = slices.Concat([]string{"unshare", "--mount", "sh", "-c", script, b.Path(folder),
		"setpriv", "--reuid", id, "--regid", id, "--clear-groups", cmd.Path}, cmd.Args[1:])
	cmd.Path = Tool(b.t, "unshare")
	cmd.SysProcAttr.Credential = nil
}

// SetLoginShell changes the shell that the account files give for the bed's user.
func (b *Bed) SetLoginShell(shell string) {
	b.t.Helper()
	NeedsRoot(b.t, "give a user another login shell")
	accounts.mu.Lock()
	defer accounts.mu.Unlock()
	// The file is a mount, and others are reading it, so it can only grow. Of two
	// entries the first counts, so the old one is made a comment.
	text := b.Read("/etc/passwd")
	name := "user" + strconv.Itoa(int(b.user.Uid))
	b.check(appendLine("/etc/passwd", fmt.Sprintf("%s:x:%d:%[2]d::%s:%s", name, b.user.Uid, b.Home, shell)))
	file, err := os.OpenFile("/etc/passwd", os.O_WRONLY, 0)
	b.check(err)
	_, err = file.WriteAt([]byte(strings.Repeat("#", len(name+":x:"))), int64(strings.Index(text, name+":")))
	b.check(errors.Join(err, file.Close()))
	b.Setenv("SHELL", shell)
}
