package held

import (
	"io/fs"
	"os"
	"path/filepath"
)

// The guard searches and watches the project anyway, so it also tells of the unix sockets there.

// noteSockets looks for those among the names that have been made, and that nobody has written to.
func (g *Guard) noteSockets(events []event) {
	if g.Socket == nil {
		return
	}
	made := map[string]bool{}
	for _, e := range events {
		made[e.path] = e.isNew && !e.isWritten && !e.isFolder
	}
	for path, mayBeSocket := range made {
		if mayBeSocket {
			g.noteSocket(path)
		}
	}
}

func (g *Guard) noteSocket(path string) {
	if g.Socket == nil {
		return
	}
	if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSocket == 0 {
		delete(g.sockets, path)
		return
	}
	g.sockets[path] = true
	if g.isLearning || g.Cover == nil {
		return
	}
	// bind makes the name first, and keeps the folder locked until the socket is behind it.
	if folder, err := openToList(filepath.Dir(path), asItIs); err == nil {
		_, _ = folder.Readdirnames(1)
		_ = folder.Close()
	}
	g.Socket(path)
}

func (g *Guard) noteSocketsAgain() {
	for path := range g.sockets {
		g.noteSocket(path)
	}
}
