package monitor

import (
	"io/fs"
	"os"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/proctree"
)

// Enclosure is the session that a process runs in.
type Enclosure struct {
	// Client reaches the innermost session.
	Client Client
	// Guard is the strongest mode among all the sessions around the process.
	Guard string
}

// StrongerGuard returns the stricter of two guard modes.
func StrongerGuard(a, b string) string {
	modes := []string{"off", "audit", "block", "strict"}
	return modes[max(0, slices.Index(modes, a), slices.Index(modes, b))]
}

// Enclosing returns the session that the calling process is in, if any. It goes
// by ancestry, which no process can shed below a subreaper. The socket's variable
// can only add to that, for a pid namespace that hides the ancestors.
func Enclosing() (Enclosure, bool) {
	var e Enclosure
	for _, st := range proctree.Ancestors(os.Getpid()) {
		if st.Name != "agentrun" {
			continue
		}
		if argv := proctree.Argv(st.PID); len(argv) == 5 && argv[1] == "monitor" {
			if e.Guard = StrongerGuard(e.Guard, argv[3]); e.Client == "" {
				e.Client = Client(SocketIn(argv[4]))
			}
		}
	}
	if socket := os.Getenv(agent.SocketVariable); e.Client == "" && socket != "" {
		if info, err := os.Stat(socket); err == nil && info.Mode()&fs.ModeSocket != 0 {
			e = Enclosure{Client: Client(socket), Guard: "block"}
		}
	}
	return e, e.Client != ""
}
