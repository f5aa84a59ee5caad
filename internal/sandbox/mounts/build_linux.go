package mounts

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// part is an entry whose mount has been made, and is not attached yet.
type part struct {
	Entry
	tree int // -1 for a link
}

// builder collects the parts of a view while the host's files can still be reached.
type builder struct{ parts []part }

// Build makes the view the root of the caller's mount namespace. The caller is in the pid
// namespace that /proc is to show.
func (l Layout) Build() error {
	// From here on, no mount of ours reaches the host, and none of the host's comes into the view.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("mount namespace: %w", err)
	}
	var b builder
	if err := cmp.Or(b.addSystem(l.Terminal), b.add(l.Entries...)); err != nil {
		return err
	}
	binary, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer binary.Close()
	if installed, _ := os.Readlink("/proc/self/exe"); !strings.HasSuffix(installed, " (deleted)") {
		_ = b.add(Entry{Path: Binary, From: installed}) // or else it is copied
	}
	root, err := enterEmptyRoot()
	if err != nil {
		return fmt.Errorf("a new root: %w", err)
	}
	if err := cmp.Or(b.attachAll(), copyIfMissing(binary, Binary), l.restrict()); err != nil {
		return err
	}
	return seal(root)
}

// Narrow changes the caller's copy of a view: it hides the closed paths, apart from the entries within them.
func Narrow(closed []string, within []Entry) error {
	var b builder
	for _, path := range closed {
		info, err := os.Lstat(path)
		if err == nil && info.IsDir() {
			within = append(within, Entry{Kind: Empty, Path: path})
		} else if err == nil {
			err = hide(path)
		}
		if err != nil && !os.IsNotExist(err) {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := b.add(within...); err != nil {
		return err
	}
	return b.attachAll()
}

// addSystem adds /proc and /dev, with terminals and shared memory that are the view's own.
func (b *builder) addSystem(terminal string) error {
	for _, own := range []struct {
		path, kind string
		options    []string
	}{
		{"/proc", "proc", nil},
		{"/dev/pts", "devpts", []string{"ptmxmode=0666", "mode=620"}},
		{Shm, "tmpfs", []string{"mode=1777"}},
	} {
		tree, err := newFileSystem(own.kind, 0, own.options...)
		if err != nil {
			return fmt.Errorf("a private %s: %w", own.path, err)
		}
		b.parts = append(b.parts, part{Entry{Kind: Writable, Path: own.path}, tree})
	}
	entries := []Entry{
		{Kind: Link, Path: "/dev/ptmx", From: "pts/ptmx"},
		{Kind: Link, Path: "/dev/fd", From: "/proc/self/fd"},
	}
	for number, name := range []string{"stdin", "stdout", "stderr"} {
		entries = append(entries, Entry{Kind: Link, Path: "/dev/" + name, From: "/proc/self/fd/" + strconv.Itoa(number)})
	}
	// A device can be written through a read-only mount.
	for name := range strings.FieldsSeq("null zero full random urandom tty") {
		entries = append(entries, Entry{Path: "/dev/" + name})
	}
	if terminal != "" { // ttyname looks for it in /dev
		entries = append(entries, Entry{Path: "/dev/console", From: terminal})
	}
	return b.add(entries...)
}

func (b *builder) add(entries ...Entry) error {
	for _, e := range entries {
		tree, err := e.mount()
		if isGone(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
		b.parts = append(b.parts, part{e, tree})
	}
	return nil
}

func (e Entry) mount() (tree int, err error) {
	from := cmp.Or(e.From, e.Path)
	switch e.Kind {
	case Link:
		return -1, nil
	case Empty:
		return newEmpty("755")
	case Writable:
		return detach(from, unix.MOUNT_ATTR_NOSUID)
	case Layered, Cache:
		if tree, err := newOverlay(from, e.Layer); err == nil {
			return tree, nil
		}
	}
	if e.Kind == Cache {
		return detach(Upper(e.Layer), unix.MOUNT_ATTR_NOSUID)
	}
	return detach(from, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_RDONLY)
}

// newOverlay names the folders by descriptors, since a comma or a colon in a path would be misread.
func newOverlay(lower, layer string) (int, error) {
	work := filepath.Join(layer, "work")
	if err := cmp.Or(os.MkdirAll(Upper(layer), 0o700), os.MkdirAll(work, 0o700)); err != nil {
		return -1, err
	}
	options := []string{"userxattr"}
	for name, path := range map[string]string{"lowerdir": lower, "upperdir": Upper(layer), "workdir": work} {
		fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if err != nil {
			return -1, err
		}
		defer func() { _ = unix.Close(fd) }()
		options = append(options, name+"=/proc/self/fd/"+strconv.Itoa(fd))
	}
	// Otherwise the end of a session would wait until the whole file system is on disk. The
	// option leaves a mark in the work folder, which refuses the next mount.
	_ = os.Chmod(filepath.Join(work, "work"), 0o700)
	_ = os.RemoveAll(filepath.Join(work, "work"))
	return newFileSystem("overlay", unix.MOUNT_ATTR_NODEV, append(options, "volatile")...)
}

// enterEmptyRoot lets go of the host's files.
func enterEmptyRoot() (root int, err error) {
	root, err = newEmpty("755")
	if err != nil {
		return -1, err
	}
	return root, inOrder(
		func() error { return attach(root, "/proc") },
		func() error { return unix.Fchdir(root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
	)
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// attachAll attaches each part, a folder before what is in it.
func (b *builder) attachAll() error {
	slices.SortStableFunc(b.parts, func(a, b part) int { return strings.Compare(a.Path, b.Path) })
	for _, p := range b.parts {
		if err := p.attach(); err != nil && !isGone(err) {
			return fmt.Errorf("%s: %w", p.Path, err)
		}
	}
	for _, p := range b.parts {
		if p.Kind != Empty {
			continue
		}
		if err := seal(p.tree); err != nil {
			return fmt.Errorf("%s: %w", p.Path, err)
		}
	}
	return nil
}

func (p part) attach() error {
	// Where the path is there already, these fail and do no harm.
	_ = os.MkdirAll(filepath.Dir(p.Path), 0o755)
	if p.Kind == Link {
		_ = os.Symlink(p.From, p.Path)
		return nil
	}
	var st unix.Stat_t
	if err := unix.Fstat(p.tree, &st); err != nil {
		return err
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		return unix.ELOOP
	case unix.S_IFDIR:
		_ = os.Mkdir(p.Path, 0o755)
	default:
		_ = unix.Mknod(p.Path, unix.S_IFREG|0o600, 0)
	}
	return attach(p.tree, p.Path)
}

// seal makes one mount read-only, and leaves those below it as they are.
func seal(tree int) error {
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

func copyIfMissing(from *os.File, path string) error {
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return cmp.Or(err, to.Close())
}

// restrict takes away from what the entries show.
func (l Layout) restrict() error {
	covers := l.Covers
	if os.Geteuid() == 0 { // who needs no capability to write these
		covers = append(Denials(strings.Fields("/proc/sys /proc/sysrq-trigger /proc/irq /proc/bus /proc/fs /proc/acpi /proc/scsi"), nil), covers...)
	}
	var failures []error
	note := func(path string, err error) {
		if err != nil && err != unix.ENOENT { // only someone outside can have removed it
			failures = append(failures, fmt.Errorf("%s: %w", path, err))
		}
	}
	for _, path := range l.Pinned {
		note(path, bind(path, path, 0))
	}
	for _, c := range covers {
		note(c.Path, c.Apply())
	}
	return cmp.Or(failures...)
}
