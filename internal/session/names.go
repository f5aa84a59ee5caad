package session

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/launcher/mode"
)

// isMonitor recognises a process with the command line that [MonitorArgv] gives.
func isMonitor(st proc.Stat, argv []string) bool {
	return proc.MonitoredSession(st.Name, argv) != ""
}

// MonitorArgv is a monitor's command line. A session inside this one reads the guard's
// mode and the socket from it, where no descendant can alter them.
func MonitorArgv(control int, guardMode mode.Guard, folder string) []string {
	return []string{"agentrun", "monitor", strconv.Itoa(control), string(guardMode), folder}
}

// sessionIn returns the id of the session whose private folder this is.
func sessionIn(folder string) string {
	return strings.TrimPrefix(filepath.Base(folder), FolderName(""))
}

// FolderName is the name of a session's private folder.
func FolderName(id string) string { return proc.SessionFolderPrefix + id }

// TempName is the name of a sandboxed session's private temporary folder.
func TempName(id string) string { return FolderName(id) + ".tmp" }

// SocketIn returns the path of the monitor's socket in a session's folder.
func SocketIn(folder string) string { return filepath.Join(folder, "socket") }

// binFolder is named after the socket, so that any shell can find it by the socket's variable.
const binFolder = ".bin"

// BinaryIn returns the link, in a session's folder, to the binary that started the session.
func BinaryIn(folder string) string { return SocketIn(folder) + binFolder + "/agentrun" }

// InstalledBinaryIn returns the link to whatever binary is installed now.
func InstalledBinaryIn(folder string) string { return SocketIn(folder) + binFolder + "/installed" }

// BinaryWord and InstalledBinaryWord are those paths for a shell in the session. They are the same text in every session.
const (
	BinaryWord          = `"$` + hookclient.SocketVariable + binFolder + `/agentrun"`
	InstalledBinaryWord = `"$` + hookclient.SocketVariable + binFolder + `/installed"`
)

// NewID returns the id of a new session.
func NewID() string {
	var raw [6]byte
	_, _ = rand.Read(raw[:])
	return hex.EncodeToString(raw[:])
}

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
