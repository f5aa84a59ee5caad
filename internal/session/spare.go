package session

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/proc"
)

// Sparer decides what teardown leaves running, with all that is below it.
type Sparer struct {
	// Daemons are the agent's own MCP servers, which are ended whatever their names.
	Daemons map[proc.ID]bool
	Used    UsedElsewhere
	// Also, if not nil, spares more.
	Also func(proc.Stat) bool

	keep  []*regexp.Regexp
	agent proc.ID
}

// NewSparer returns the Sparer of a session with these --keep patterns.
func NewSparer(keep []string, agent proc.ID) Sparer {
	return Sparer{keep: CompilePatterns(keep), agent: agent}
}

// Spares reports whether a process stays. An MCP daemon does not, even if it
// goes by an editor's name.
func (sp Sparer) Spares(st proc.Stat) bool {
	if st.ID == sp.agent {
		return false
	}
	argv := proc.Argv(st.PID)
	return proc.Matches(sp.keep, argv) || (!sp.Daemons[st.ID] && belongsToUser(st.Name, argv)) ||
		sp.Used.has(st) || (sp.Also != nil && sp.Also(st))
}

// belongsToUser reports whether a process is one that others use, or that the user is
// looking at, although this session happened to start it.
func belongsToUser(name string, argv []string) bool {
	if len(argv) == 0 {
		return false
	}
	// Some of these rewrite their arguments into one string.
	words := strings.Fields(strings.Join(argv, " "))
	if len(words) == 0 {
		return false
	}
	is := func(names string) bool {
		return slices.ContainsFunc(strings.Fields(names), func(n string) bool {
			return n == name || n == filepath.Base(argv[0]) || n == filepath.Base(words[0])
		})
	}
	has := func(parts ...string) bool {
		return slices.ContainsFunc(words[1:], func(word string) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(word, part) })
		})
	}
	switch {
	case name == "tmux: server", is("SCREEN"), is("zellij") && has("--server"):
	case is("ssh-agent gpg-agent dirmngr keyboxd gnome-keyring-daemon"), is("ssh:") && has("[mux]"), is("dbus-daemon dbus-launch"):
	case is("git") && has("credential-cache--daemon", "fsmonitor--daemon"), is("git-credential-cache--daemon"):
	case is("xclip xsel wl-copy"): // they hold the clipboard
	case is("sccache watchman buck2d mvnd bloop"), strings.HasPrefix(argv[0], "bazel("), strings.HasPrefix(argv[0], "buck2d["):
	case is("java") && has("GradleDaemon", "KotlinCompileDaemon", "mvnd.", "bloop.", "-Dsbt.script"):
	case is("dotnet") && has("VBCSCompiler", "/nodemode:"), is("adb") && has("fork-server"), is("turbo") && slices.Contains(words, "daemon"):
	case is("node") && has("/nx/src/daemon/server/start"), is("emacs") && has("daemon"):
	case is("code code-insiders codium cursor windsurf zed zed-editor sublime_text gvim gedit kate idea goland pycharm webstorm xdg-open"):
	case is("firefox firefox-bin firefox-esr chrome google-chrome chromium chromium-browser brave brave-browser msedge opera vivaldi-bin"):
		return !has("-headless", "--remote-debugging", "--enable-automation", "-marionette", "--type=", "-contentproc")
	// The monitor of an inner session that has ended, answering for one of the above.
	case name == "agentrun" && slices.Equal(words[1:], []string{"lingering"}):
	default:
		return false
	}
	return true
}
