package claude

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state"
)

const (
	// wrapperVariable names a program through which claude starts its daemon, the daemon's terminals and their sessions.
	wrapperVariable = "CLAUDE_CODE_PROCESS_WRAPPER"
	wrapperVersion  = "2.1.208"
	// hostedVariables tie a background session to the daemon.
	hostedVariables = `CLAUDE_BG_* CLAUDE_JOB_DIR CLAUDE_PTY_* CLAUDE_CODE_SESSION_KIND CLAUDE_CODE_SESSION_NAME CLAUDE_CODE_ENTRYPOINT
		CLAUDE_CODE_OWN_RESTART CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS ` + wrapperVariable
	carrierPrefix = "agentrun-handover-"
	maxCarrier    = 1 << 20
	maxClaim      = 16 << 20
)

// carrier is a file for --mcp-config that declares no server. claude passes that flag on to a
// background session, and keeps it for a restart, so it brings along what the launch needs.
type carrier struct {
	Servers struct{} `json:"mcpServers"`
	Options []string `json:"agentrunOptions"`
	// Settings is the user's own --settings, which agentrun's has replaced.
	Settings string `json:"agentrunSettings,omitempty"`
}

// flags stores the carrier, and returns the flag that names it; none if there is nothing to carry.
func (c carrier) flags(folder string) ([]cmdline.Word, error) {
	if len(c.Options) == 0 && c.Settings == "" {
		return nil, nil
	}
	data := configfile.Encode(c)
	path := filepath.Join(folder, carrierPrefix+state.Key(string(data))+".json")
	var err error
	if !disk.Exists(path) {
		err = errors.Join(os.MkdirAll(folder, 0o700), disk.WriteFile(path, data))
	}
	return []cmdline.Word{cmdline.Joined("--mcp-config", path)}, err
}

func wrapperPair(helper string) string {
	return wrapperVariable + "=" + string(configfile.Encode([]string{helper, agent.HostedCommand, Name}))
}

// checkWrapping says why the daemon would not start its sessions through agentrun.
func (s *setup) checkWrapping(version string) error {
	if version == "" || !agent.VersionAtLeast(version, wrapperVersion) {
		return diag.Errorf("update claude", "this claude is not known to be %s or later, which can start them through agentrun", wrapperVersion)
	}
	theirs, _ := s.variable(s.Site.Getenv, wrapperVariable)
	_, isInSettings := s.setting("processWrapper")
	if isInSettings || (theirs != "" && !strings.Contains(theirs, agent.HostedCommand)) {
		return diag.Errorf("", "claude starts them through a process wrapper of your own")
	}
	var daemon struct {
		PID     int    `json:"pid"`
		Wrapper string `json:"processWrapper"`
	}
	lock, _ := disk.ReadLimited(filepath.Join(s.dir, "daemon.lock"), maxCarrier)
	isRunning := json.Unmarshal(lock, &daemon) == nil && slices.Contains(proc.Argv(daemon.PID), "daemon")
	if isRunning && !strings.Contains(daemon.Wrapper, agent.HostedCommand) {
		return diag.Errorf("once its sessions are done: claude daemon stop --any", "claude's background service was started without agentrun")
	}
	return nil
}

// Dispatch implements [agent.Dispatcher].
func (Agent) Dispatch(site agent.Site, version string, h agent.Handover) (args, env []string, err error) {
	s := readConfiguration(site)
	if err := s.checkWrapping(version); err != nil {
		return nil, nil, err
	}
	flags, err := carrier{Options: h.Options}.flags(h.Folder)
	added, _ := cmdline.Line(flags).Render()
	args = site.Args
	switch {
	case s.line.Has("--bg", "--background"):
		args = slices.Concat(added, args)
	case s.line.Subcommand() == "agents":
		args = slices.Concat(args, added)
	}
	return args, []string{wrapperPair(h.Helper)}, err
}

// composeHandover lets /background and the agent view work where their sessions will be supervised, and switches them off elsewhere.
func (s *setup) composeHandover(d *agent.Draft) {
	flags, err := s.handoverFlags(d)
	if err != nil {
		d.SetEnv = append(d.SetEnv, "CLAUDE_CODE_DISABLE_AGENT_VIEW=1")
		d.Report(diag.Problem{Check: diag.CheckSession, Level: diag.Note,
			Message: `claude's agent view is off, with /background and its catch-all subagent "claude": its sessions could not be supervised, as ` + err.Error()})
		return
	}
	wrapper := wrapperPair(d.Handover.Helper)
	d.Prepend(flags...)
	d.SetEnv = append(d.SetEnv, wrapper)
	d.Service = &agent.Service{Args: []string{"daemon", "run", "--origin", "transient"}, Env: []string{wrapper}}
}

func (s *setup) handoverFlags(d *agent.Draft) ([]cmdline.Word, error) {
	if d.Handover == nil {
		return nil, errors.New("this one is headless, in a sandbox or inside another program")
	}
	isFleeting := func(value string) bool { return isInline(value) || strings.HasPrefix(value, "/dev/") }
	if slices.ContainsFunc(slices.Concat(s.line.Values("--settings"), s.line.Values("--mcp-config")), isFleeting) {
		return nil, errors.New("agentrun stores no --settings or --mcp-config that is not a file")
	}
	if err := s.checkWrapping(d.Version); err != nil {
		return nil, err
	}
	c := carrier{Options: d.Handover.Options}
	if theirs := s.line.Last("--settings"); theirs != "" {
		c.Settings = disk.Absolute(s.Site.Dir, theirs)
	}
	return c.flags(d.Handover.Folder)
}

// checkCloud is for a session whose tools run on another machine.
func (s *setup) checkCloud(d *agent.Draft) {
	for _, flag := range []string{"--cloud", "--remote", "--environment"} {
		p := diag.Problem{Check: diag.CheckSession, Level: diag.Warning, Message: flag + " runs the session's tools on another machine, outside agentrun's supervision"}
		if d.Confined {
			p.Level = diag.Error
			p.Fix = "the sandbox cannot hold there; to do without it: " + diag.Retry(Name, "--sandbox=off")
		}
		if s.line.Has(flag) {
			d.Report(p)
		}
	}
}

// Host implements [agent.Dispatcher].
func (Agent) Host(args, env []string) (agent.Hosted, error) {
	h := agent.Hosted{Kind: agent.HostedSession, Args: args, Env: env}
	switch {
	case len(args) > 1 && args[0] == "daemon" && args[1] == "run":
		return agent.Hosted{Kind: agent.HostedService}, nil
	case len(args) > 0 && args[0] == "--bg-pty-host":
		return agent.Hosted{Kind: agent.HostedHelper}, nil
	case len(args) == 2 && args[0] == "--bg-spare":
		if err := awaitClaim(args[1], &h); err != nil {
			return h, err
		}
	}
	for _, pair := range h.Env {
		if environ.MatchesAny(strings.Fields(hostedVariables), environ.Name(pair)) {
			h.Needed = append(h.Needed, pair)
		}
	}
	return h, unpack(&h)
}

// awaitClaim stands in for a spare session, which would start before its folder and arguments are known. If
// this fails, the daemon starts the session afresh, with its arguments.
func awaitClaim(socket string, h *agent.Hosted) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	var claim struct {
		Dir  string            `json:"cwd"`
		Args []string          `json:"argv"`
		Env  map[string]string `json:"env"`
	}
	if err := json.NewDecoder(io.LimitReader(conn, maxClaim)).Decode(&claim); err != nil {
		return fmt.Errorf("cannot read the daemon's claim: %w", err)
	}
	if claim.Dir == "" || len(claim.Args) == 0 {
		return errors.New("the daemon's claim has no folder or no arguments")
	}
	h.Dir = claim.Dir
	h.Args = claim.Args
	for name, value := range claim.Env {
		h.Env = environ.With(h.Env, name+"="+value)
	}
	return nil
}

// unpack takes the carrier out of a session's arguments, and the files of the session that has handed itself over.
func unpack(h *agent.Hosted) error {
	isSessionsFile := regexp.MustCompile(`/agentrun-[0-9a-f]{12}/(plugin|[^/]+\.json)$`).MatchString
	isCarrier := func(value string) bool { return strings.HasPrefix(filepath.Base(value), carrierPrefix) }
	var c carrier
	var line cmdline.Line
	for _, w := range cmdline.Parse(h.Args, Grammar) {
		if !agent.InList("--settings --mcp-config --plugin-dir", w.Flag) {
			line = append(line, w)
			continue
		}
		for _, value := range w.Values {
			if isCarrier(value) {
				data, err := disk.ReadLimited(value, maxCarrier)
				if err = errors.Join(err, json.Unmarshal(data, &c)); err != nil {
					return fmt.Errorf("cannot read the options with which this session was begun: %w", err)
				}
			} else if !isSessionsFile(value) {
				line = append(line, cmdline.Joined(w.Flag, value))
			}
		}
	}
	if c.Settings != "" {
		line = slices.Insert(line.WithoutFlags("--settings"), 0, cmdline.Joined("--settings", c.Settings))
	}
	h.Options = c.Options
	h.Args, _ = line.Render()
	return nil
}
