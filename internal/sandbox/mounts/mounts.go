// Package mounts gives a sandbox a view of the file system of its own: a private /tmp and
// /dev/shm, and files that are hidden, frozen or replaced inside a folder that is open.
// Landlock can do none of that. It needs a mount namespace, and an ordinary user a user
// namespace too.
package mounts

import (
	"errors"
	"maps"
	"slices"
	"strconv"
)

// Namespace says what a process must be started in to make mounts of its own.
type Namespace string

// The namespaces.
const (
	None  Namespace = ""
	Mount Namespace = "mount"
	User  Namespace = "user" // and a mount namespace in it
)

// The folders that can be private.
const (
	Tmp = "/tmp"
	Shm = "/dev/shm"
)

// SettingsFolder is the folder, in a session's temporary one, of the files that are made for it.
const SettingsFolder = ".agentrun"

// Layout is how a sandbox's view differs from the host's. No path has a link in it,
// except that one of Pinned may itself be a link.
type Layout struct {
	Namespace Namespace
	// UID and GID are the user's, which a new user namespace does not know.
	UID, GID int
	// Temp is the session's temporary folder, which a private /tmp shows.
	Temp    string
	Private []string
	// Links are those below a private folder that lead to something open.
	Links []string
	// Replaced files show the contents of their [ReplacementName].
	Replaced []string
	// Pinned cannot be moved or removed, Frozen cannot be changed, and Hidden cannot be read.
	Pinned, Frozen, Hidden []string
}

// ReplacementName is the file, in the SettingsFolder, that stands in for Layout.Replaced[i].
func ReplacementName(i int) string { return "replaced-" + strconv.Itoa(i) }

// Kept is an open path of the host's. Below a private folder, it stays in view.
type Kept struct {
	Path     string
	Writable bool
}

// Args returns the layout as KEY=VALUE arguments, which [Layout.TakeArg] reads back.
func (l *Layout) Args() []string {
	if l.Namespace == None {
		return nil
	}
	args := []string{"namespace=" + string(l.Namespace), "uid=" + strconv.Itoa(l.UID), "gid=" + strconv.Itoa(l.GID), "temp=" + l.Temp}
	lists := l.lists()
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		for _, path := range *lists[key] {
			args = append(args, key+"="+path)
		}
	}
	return args
}

func (l *Layout) lists() map[string]*[]string {
	return map[string]*[]string{"private": &l.Private, "link": &l.Links, "replaced": &l.Replaced, "pinned": &l.Pinned, "frozen": &l.Frozen, "hidden": &l.Hidden}
}

// TakeArg reads one of the arguments that [Layout.Args] gives.
func (l *Layout) TakeArg(key, value string) (err error) {
	switch key {
	case "namespace":
		l.Namespace = Namespace(value)
	case "uid":
		l.UID, err = strconv.Atoi(value)
	case "gid":
		l.GID, err = strconv.Atoi(value)
	case "temp":
		l.Temp = value
	default:
		list := l.lists()[key]
		if list == nil {
			return errors.New("unknown argument")
		}
		*list = append(*list, value)
	}
	return err
}
