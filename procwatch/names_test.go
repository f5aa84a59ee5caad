package procwatch

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
)

func TestResemblance(t *testing.T) {
	for _, c := range []struct {
		configured []string
		running    string
		want       bool
	}{
		{[]string{"/opt/my tools/notes", "serve"}, "notes serve", true},
		{[]string{"/opt/my tools/notes", "serve"}, "mail serve", false},
		{[]string{"npx", "-y", "@scope/server-memory@latest"}, "npm exec @scope/server-memory@latest", true},
		{[]string{"npx", "-y", "@scope/server-memory"}, "npm exec @scope/server-files", false},
		{[]string{"uvx", "mcp-server-git", "--repository", "/r"}, "/bin/uv tool uvx mcp-server-git --repository /r", true},
		{[]string{"uvx", "mcp-server-git", "--repository", "/r"}, "/bin/uv tool uvx mcp-server-git --repository /other", false},
		{[]string{"/opt/serve.py"}, "python3 /opt/serve.py", true},
		{[]string{"sh", "-c", "cd /srv && exec node index.js"}, "node index.js", true},
		{[]string{"sh", "-c", "cd /srv && exec node index.js"}, "node other.js", false},
		{[]string{"python3", "-m", "ledger"}, "python3 -m pytest", false},
		{[]string{"node"}, "node build.js", false},
	} {
		if got := resemblance(Server{Command: c.configured[0], Args: c.configured[1:]}, strings.Fields(c.running)) > 0; got != c.want {
			t.Errorf("%q against %q: %v", c.configured, c.running, got)
		}
	}
}

func TestLocalPort(t *testing.T) {
	for url, want := range map[string]int{
		"http://localhost:8931/mcp": 8931, "ws://[::1]:9/": 9, "https://127.0.0.2/": 443, "https://example.com:8931/": 0, "": 0, "%": 0,
	} {
		if got := proc.LocalPort(url); got != want {
			t.Errorf("%q: port %d", url, got)
		}
	}
}
