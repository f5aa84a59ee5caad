package session

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/procwatch"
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
	isUsers := !sp.Daemons[st.ID] && belongsToUser(st.Name, argv)
	if isUsers || proc.Matches(sp.keep, argv) || sp.Used.has(st) {
		return true
	}
	return sp.Also != nil && sp.Also(st)
}

// belongsToUser reports whether a process is one that others use, or that the user is
// looking at, although this session happened to start it.
func belongsToUser(name string, argv []string) bool {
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
	case name == "podman pause", is("catatonit") && has("-P"): // it holds the namespaces of all the user's containers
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

// UsedElsewhere is the daemons of one session that another session uses.
type UsedElsewhere struct {
	// A daemon that has a kernel session of its own is spared with all that is in it.
	sessions  map[int]bool
	processes map[proc.ID]bool
}

// Any reports whether there is such a daemon.
func (u UsedElsewhere) Any() bool { return len(u.sessions)+len(u.processes) > 0 }

func (u UsedElsewhere) has(st proc.Stat) bool { return u.sessions[st.SID] || u.processes[st.ID] }

// FindUsedElsewhere looks among the members of the session that monitor leads. Another
// session uses a daemon if one of its processes is connected to it, or if the daemon
// listens for one of its HTTP servers.
func FindUsedElsewhere(members []proc.Stat, monitor int, dir state.Dir) UsedElsewhere {
	used := UsedElsewhere{sessions: map[int]bool{}, processes: map[proc.ID]bool{}}
	add := func(id proc.ID, kernelSession int) {
		if kernelSession == monitor {
			used.processes[id] = true
		} else {
			used.sessions[kernelSession] = true
		}
	}
	holders := map[uint64]proc.Stat{} // by socket
	ours := map[int]bool{monitor: true}
	for _, st := range members {
		ours[st.PID] = true
		if registry.Running(st.Name, proc.Argv(st.PID)) != nil {
			continue // an agent is never spared, and its sockets are many
		}
		for _, inode := range proc.Sockets(st.PID) {
			holders[inode] = st
		}
	}
	if len(holders) == 0 {
		return used
	}
	servers := map[uint64]proc.Stat{} // by the socket of a client
	for accepted, client := range proc.Clients() {
		if holder, held := holders[accepted]; held {
			servers[client] = holder
		}
	}
	if len(servers) > 0 {
		for _, inode := range othersSockets(ours) {
			if server, connected := servers[inode]; connected {
				add(server.ID, server.SID)
			}
		}
	}
	for _, p := range othersServers(dir, monitor) {
		if ours[p.PID] && p.PID != monitor {
			add(proc.ID{PID: p.PID, Start: p.Start}, p.SID)
		}
	}
	return used
}

// othersSockets returns the sockets of the other sessions, with or without
// agentrun. ours holds the pids that are in none of those.
func othersSockets(ours map[int]bool) (inodes []uint64) {
	var roots []proc.ID
	for _, st := range proc.All() {
		if argv := proc.Argv(st.PID); isMonitor(st, argv) || registry.Running(st.Name, argv) != nil {
			roots = append(roots, st.ID)
		}
	}
	for _, st := range proc.Families(roots, func(st proc.Stat) bool { return ours[st.PID] }) {
		inodes = append(inodes, proc.Sockets(st.PID)...)
	}
	return inodes
}

// othersServers returns what the other live sessions take for their configured MCP servers.
func othersServers(dir state.Dir, monitor int) (servers []procwatch.Process) {
	if dir == "" {
		return nil
	}
	for _, r := range Live(dir) {
		if r.Monitor.PID == monitor || len(r.HTTPServers) == 0 {
			continue
		}
		rows, _ := ask[[]procwatch.Process](r.Client(), VerbSession, "", shortWait)
		servers = append(servers, slices.DeleteFunc(rows, func(p procwatch.Process) bool { return !slices.Contains(r.HTTPServers, p.Server) })...)
	}
	return servers
}
