// Package mounts builds a sandbox's view of the file system. The view starts empty, and holds
// only what is mounted in it, so it needs no help from Landlock. It takes a mount namespace,
// which an ordinary user gets through a user namespace.
package mounts

// Namespace says what a process must be started in to make mounts of its own.
type Namespace string

// The namespaces.
const (
	None  Namespace = ""
	Mount Namespace = "mount"
	User  Namespace = "user" // and a mount namespace in it
)

// The folders that every view has of its own.
const (
	Tmp = "/tmp"
	Shm = "/dev/shm"
	// Own holds what agentrun itself puts into the view.
	Own = "/.agentrun"
	// Binary is the agentrun that made the view, whatever has been installed since.
	Binary = Own + "/agentrun"
	// Session is a link to the socket of the session, if there is one.
	Session = Own + "/session"
)

// Kind says what an [Entry] puts at its path.
type Kind int

// The kinds that show something of the host's.
const (
	ReadOnly Kind = iota
	Writable
	// Layered shows a folder, and keeps what is written to it in the Entry's Layer. Where the
	// kernel cannot do that, the folder is read-only.
	Layered
	// Cache is Layered, but where the kernel cannot do that, it shows the Layer alone.
	Cache
	// Link is a symbolic link to the Entry's From.
	Link
	// Empty is a folder with nothing in it but the entries below it.
	Empty
)

// Entry is one part of a view. No path has a link in it.
type Entry struct {
	Kind Kind
	Path string
	// From is the path on the host, if that is another.
	From string
	// Layer is a folder on the host. What is written goes to its [Upper].
	Layer string
}

// Upper returns the folder in which a layer holds what was written.
func Upper(layer string) string { return layer + "/upper" }

// Cover puts one file of a view, which may be a link, in the place of another. With no With, it hides that.
type Cover struct {
	Path, With string
	IsReadOnly bool
}

// Denials returns the covers with which the frozen paths cannot be changed, and the hidden ones cannot be read.
func Denials(frozen, hidden []string) (covers []Cover) {
	for _, path := range frozen {
		covers = append(covers, Cover{Path: path, With: path, IsReadOnly: true})
	}
	for _, path := range hidden {
		covers = append(covers, Cover{Path: path})
	}
	return covers
}

// Layout is a whole view.
type Layout struct {
	Entries []Entry
	// Pinned cannot be moved or removed. The Covers are made after that, in their order.
	Pinned []string
	Covers []Cover
	// Terminal is the device of the session's terminal; "" if it has none.
	Terminal string
}
