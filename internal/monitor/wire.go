// Package monitor is the process between agentrun and the agent. It leads the
// session on the pty, adopts its orphans, answers its hook, and ends all of it
// when the agent ends or its own parent dies.
package monitor

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/detail"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/terminal"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/procwatch"
)

// Protocol changes when an Order stops meaning the same to an older monitor.
// A library caller and the binary on its PATH may be of different releases.
const Protocol = 1

// Text is a string that crosses JSON byte for byte, valid UTF-8 or not.
type Text string

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(t)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(data []byte) error {
	raw, err := base64.StdEncoding.AppendDecode(nil, data)
	*t = Text(raw)
	return err
}

// Strings converts between lists of Text and of string.
func Strings[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}

// Order is all that a monitor is told. It comes over the control socket, so
// that none of it shows in the monitor's command line or environment.
type Order struct {
	Protocol int
	ID       string
	Parent   proctree.ID
	// Folder is the session's private folder, which the monitor makes, fills
	// with Files and removes.
	Folder Text
	Files  []File

	Agent     string // "" for an ordinary program
	Binary    Text
	Argv, Env []Text
	Dir       Text
	Workspace Text
	State     Text // "" if there is no state folder
	Timeout   time.Duration
	Grace     time.Duration // DefaultGrace when 0
	// PTY and User are descriptors of the monitor's: the pty, and the user's
	// terminal or 0.
	PTY, User int

	Servers       []procwatch.Server
	Protect, Keep []string

	Guard, Role, Ticket     string
	Shield                  string // "on" must be had, "auto" may be, "off"
	Interceptors            []Remote
	Hooks                   []hook.Command
	GateCommands, GateTools []string
	Withheld                []string
	// Switches are files that could switch the hook off if it is Unpinned.
	Switches []string
	Unpinned bool

	// Armed says that the session counts on its hook. OneTurn says that the agent
	// answers one prompt and exits, and Genuine that it is a known installation.
	Armed, OneTurn, Genuine bool
	// Transcripts and EndHooks are as in agent.Facts.
	Transcripts Text
	EndHooks    bool

	// Sandbox is the sandbox's policy as JSON, and Temp its temporary folder.
	Sandbox, Temp Text
	// ProjectHooks counts the last of Hooks, which run inside the sandbox.
	ProjectHooks int
	MaxMemory    int64

	Checks        []detail.Check
	ChecksRefused bool
	Rehearsal     bool
}

// File is one of the session's private files.
type File struct {
	Path, Data Text
	Proxied    []string // as in agent.File
}

// Remote is an interceptor that runs in the monitor's parent.
type Remote struct {
	Name    string
	Tools   []string
	Timeout time.Duration
}

// SocketIn returns the path of the monitor's socket in a session's folder.
func SocketIn(folder string) string { return filepath.Join(folder, "socket") }

// Request is a message from the parent to the monitor.
type Request struct {
	// Signal is passed on to the agent. With Insist, the session is ended if the
	// agent does not end by itself.
	Signal syscall.Signal `json:",omitempty"`
	Insist bool           `json:",omitempty"`
	// End ends the session now.
	End    bool           `json:",omitempty"`
	Undo   *terminal.Undo `json:",omitempty"`
	Answer *Answer        `json:",omitempty"`
}

// Event is a message from the monitor to its parent.
type Event struct {
	Started *proctree.ID `json:",omitempty"`
	// Stopped says that the agent has stopped, as on Ctrl-Z.
	Stopped bool `json:",omitempty"`
	// Exited says that the agent has ended, and the teardown begins.
	Exited   bool      `json:",omitempty"`
	Question *Question `json:",omitempty"`
	Outcome  *Outcome  `json:",omitempty"`
}

// Question asks the parent's interceptor number Index about a call.
type Question struct {
	ID, Index int
	Call      hook.Call
}

// Answer answers the Question with the same ID.
type Answer struct {
	ID     int
	Answer hook.Answer
	Err    string
}

// Outcome is the monitor's last word.
type Outcome struct {
	// Failure is why the session could not start or had to be ended, and Errno
	// the error of the exec, if that was it.
	Failure string
	Errno   syscall.Errno
	Status  syscall.WaitStatus
	// Forwarded is the signal of ours that ended the agent; 0 if none did.
	Forwarded    syscall.Signal
	TimedOut     bool
	Contaminated bool
	Notes        []string
	Evidence     detail.Evidence
	// Lingers says that the monitor stays, for the sake of what it has spared.
	Lingers bool
}

// Link is one end of the control socket.
type Link struct {
	mu  sync.Mutex
	out *json.Encoder
	in  *json.Decoder
}

// NewLink returns a Link over conn.
func NewLink(conn io.ReadWriter) *Link {
	out := json.NewEncoder(conn)
	out.SetEscapeHTML(false)
	return &Link{out: out, in: json.NewDecoder(conn)}
}

// Send writes one message. A failure means that the other side has died, which
// its reader is about to learn.
func (l *Link) Send(message any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.out.Encode(message)
}

// Receive reads one message.
func (l *Link) Receive(message any) error { return l.in.Decode(message) }
