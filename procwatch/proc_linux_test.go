package procwatch

import (
	"testing"

	"github.com/agentrun/agentrun/internal/proctree"
)

func FuzzParseSockets(f *testing.F) {
	f.Add("  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode")
	f.Fuzz(func(t *testing.T, before string) {
		sockets := byInode(proctree.ParseTCP(before + `
   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 71 1
   1: 0100007F:A000 0100007F:1F90 01 00000000:00000000 00:00000000 00000000     0        0 72 1`))
		if sockets[71] != (socket{8080, true}) || sockets[72] != (socket{8080, false}) {
			t.Fatalf("got %v", sockets)
		}
	})
}
