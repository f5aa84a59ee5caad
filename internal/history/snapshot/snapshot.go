// Package snapshot keeps copies of a workspace's files and of git's state, compares them, and puts them back.
//
// A [Snapshot] lists all that was in the workspace, held or not, so that no change goes
// unnoticed. The bytes are in the workspace's [Store]: those that git has already by a hard
// link to git's own files, and the others as a copy.
//
// This package itself reads and writes the workspace, and follows no link there. The git program
// reads and sets references and the index, and is let run no hook, filter or monitor.
package snapshot

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sys/unix"
)

// ID names a snapshot.
type ID string

// Snapshot is a workspace at one time.
type Snapshot struct {
	// Entries are sorted by [comparePaths]. There are none if the workspace was gone.
	Entries []Entry
	// Pages divide the Entries for the store.
	Pages        []Page
	Repositories []Repository
	// Outside is the workspace's git directory if that lies elsewhere, as a linked worktree's does.
	Outside string
	// Borrowed names more of git's object files in the store. They had left the workspace, and hold some of the Entries.
	Borrowed []string

	isVersion1 bool
	// moved has the paths that a snapshot of version 1 knew to have come from an ignored place.
	moved map[string]string
}

// Holding says where the store has an entry's bytes.
type Holding uint8

// The holdings. Their numbers are stored.
const (
	notHeld   Holding = iota
	copied            // among the store's blobs; also a folder whose entries are listed
	inGit             // as a blob in git's object files
	gitObject         // the entry is itself one of those files, and its Blob is the name in the store
)

// Entry is what a snapshot has at one path. One with nothing but a Path is no file.
type Entry struct {
	// Path is relative to the workspace, which is itself "". It is absolute for a git directory elsewhere.
	Path string
	Stamp
	Held Holding
	// Blob is git's id for a file's bytes or a link's target.
	Blob string
	// Why says why it is not held. For a folder, nothing is then known of what was in it.
	Why string
	// Attributes are the extended attributes, and so the ACLs, as [encodeAttributes] gives them.
	Attributes string
	// Twin is the first path that is a hard link to the same file; "" for that one itself.
	Twin             string
	Tracked, Ignored bool
	// Unsettled says that a later write might not show in the Stamp.
	Unsettled bool
}

// Stamp changes whenever a file does. Times are in nanoseconds, and 0 where they are not known.
type Stamp struct {
	Mode                    Mode
	Size                    int64
	Inode                   uint64
	Born, Modified, Changed int64
	Links, Owner, Group     uint32
}

// Identity stays with a file or a folder when it is moved or edited.
type Identity struct {
	Inode uint64 `json:"inode"`
	Born  int64  `json:"born"`
}

func (s Stamp) identity() Identity { return Identity{s.Inode, s.Born} }

// isUntouched reports whether two stamps are of one file with the same bytes, wherever that is.
func (s Stamp) isUntouched(other Stamp) bool {
	isSameFile := s.Inode != 0 && s.identity() == other.identity()
	// git touches its object files without changing them, so their stamps have no time.
	hasSameTime := s.Modified == other.Modified || min(s.Modified, other.Modified) == 0
	return isSameFile && hasSameTime && s.Size == other.Size
}

func (e Entry) exists() bool    { return e.Mode != 0 || e.Why != "" }
func (e Entry) isUnknown() bool { return e.Mode == 0 && e.Why != "" }
func (e Entry) isHeld() bool    { return e.Held != notHeld }

// isContent reports whether the entry is known to be there, and is no folder.
func (e Entry) isContent() bool { return e.Mode != 0 && !e.Mode.IsFolder() }

// isLost reports whether there was something of which the store has no copy.
func (e Entry) isLost() bool { return e.exists() && !e.isHeld() }

func (e Entry) hasSameBytes(other Entry) bool {
	if e.isHeld() && len(e.Blob) == len(other.Blob) { // git has ids of two lengths
		return e.Blob == other.Blob
	}
	return e.isUntouched(other.Stamp)
}

// hasSameProperties compares all but the bytes. Version 1 held only the mode.
func (e Entry) hasSameProperties(other Entry) bool {
	if e.Inode == 0 || other.Inode == 0 {
		return e.Mode == other.Mode
	}
	hasSameOwners := e.Owner == other.Owner && e.Group == other.Group
	return hasSameOwners && e.Mode == other.Mode && e.Attributes == other.Attributes
}

// resembles reports whether two entries are known to be alike, but for their hard links. Two that are unknown count as such.
func (e Entry) resembles(other Entry) bool {
	switch {
	case e.Mode == 0 || other.Mode == 0:
		return e.Mode == other.Mode && e.exists() == other.exists()
	case !e.hasSameProperties(other):
		return false
	case e.Mode.IsFolder():
		return (e.isHeld() && other.isHeld()) || e.Modified == other.Modified
	}
	return e.hasSameBytes(other)
}

func (e Entry) equals(other Entry) bool {
	hasSameLinks := e.Twin == other.Twin || e.Inode == 0 || other.Inode == 0
	return hasSameLinks && e.resembles(other)
}

// at returns what the snapshot knows of a path.
func (s *Snapshot) at(path string) Entry {
	if i, found := find(s.Entries, path); found {
		return s.Entries[i]
	}
	for above := path; above != ""; {
		above, _ = split(above)
		if i, found := find(s.Entries, above); found {
			if entry := s.Entries[i]; !entry.isContent() {
				return Entry{Path: path, Why: entry.Why}
			}
			break
		}
	}
	return Entry{Path: path}
}

func find(entries []Entry, path string) (int, bool) {
	return sort.Find(len(entries), func(i int) int { return comparePaths(path, entries[i].Path) })
}

// below returns the entries that are within a folder, at any depth.
func below(entries []Entry, folder string) []Entry {
	first := sort.Search(len(entries), func(i int) bool {
		isElsewhere := folder == "" && isAbsolute(entries[i].Path)
		return comparePaths(entries[i].Path, folder) > 0 && !isElsewhere
	})
	rest := entries[first:]
	return rest[:sort.Search(len(rest), func(i int) bool { return !isWithin(rest[i].Path, folder) })]
}

// comparePaths sorts a folder right before all that is in it.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// split returns the folder of a path, which is "" for the workspace itself, and the name in it.
func split(path string) (dir, name string) {
	slash := strings.LastIndexByte(path, '/')
	return path[:max(slash, 0)], path[slash+1:]
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

func isAbsolute(path string) bool { return strings.HasPrefix(path, "/") }

// isWithin reports whether path is folder, or lies below it.
func isWithin(path, folder string) bool {
	if folder == "" {
		return !isAbsolute(path)
	}
	rest, found := strings.CutPrefix(path, folder)
	return found && (rest == "" || rest[0] == '/')
}

func isWithinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return isWithin(path, folder) })
}

// isGits reports whether a path is in a git directory.
func isGits(path string) bool { return isAbsolute(path) || strings.Contains("/"+path+"/", "/.git/") }

// Mode is a file's type and permissions, as stat gives them. 0 stands for no file.
type Mode uint32

func (m Mode) kind() Mode   { return m & unix.S_IFMT }
func (m Mode) isFile() bool { return m.kind() == unix.S_IFREG }
func (m Mode) isLink() bool { return m.kind() == unix.S_IFLNK }
func (m Mode) perm() uint32 { return uint32(m &^ unix.S_IFMT) }

// IsFolder reports whether the mode is a folder's.
func (m Mode) IsFolder() bool { return m.kind() == unix.S_IFDIR }
