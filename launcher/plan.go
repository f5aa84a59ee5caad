package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/detail"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/execve"
	"github.com/agentrun/agentrun/internal/hookclient"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/probe"
	"github.com/agentrun/agentrun/internal/shell/startup"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/terminal"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/preflight"
)

// Launch is a planned and checked launch. Its fields are for reading.
type Launch struct {
	Plan   *preflight.Plan
	Report preflight.Report

	spec Spec
	// id is the session id that the plan's paths are made with.
	id, folder string
	workspace  string
	state      state.Dir
	shield     string
	confined   confinement
	trail      execve.Trail
	// viaShim says that the program may lead back to agentrun.
	viaShim bool
	script  bool
	starts  *starts
}

// Prepare plans the launch and runs preflight. It starts no session and writes
// no file of the plan's. The error is for a Spec that makes no sense; all that
// is wrong with the machine or the configuration is in the Report.
func Prepare(ctx context.Context, spec Spec) (*Launch, error) {
	l, err := locate(spec)
	if err != nil {
		return nil, err
	}
	var skip []string
	if !l.Plan.Management {
		l.planSession(ctx)
		l.noteAddedVariables()
		if skip = l.spec.SkipChecks; l.spec.SkipPreflight {
			skip = preflight.Names()
		}
	}
	l.Report = preflight.Check(ctx, l.Plan, skip...)
	return l, nil
}

// Ask returns the output of a short management command of the spec's agent,
// such as `features list`. It is cached for as long as the binary is the same.
func Ask(ctx context.Context, spec Spec, args ...string) (string, error) {
	spec.Args = nil
	l, err := locate(spec)
	if err != nil {
		return "", err
	}
	if failure := l.Plan.Detail.Lookup; failure != nil {
		return "", failure
	}
	l.Plan.Env = l.filter(nil).Env
	return l.prober().Ask(ctx, "", args...)
}

// locate settles where the launch is, and which program it runs.
func locate(spec Spec) (*Launch, error) {
	if err := spec.settle(); err != nil {
		return nil, err
	}
	d := &detail.Plan{MCP: spec.MCP, Auth: spec.Auth, MaxOutput: spec.MaxOutput, ExpectOutput: spec.ExpectOutput, Timeout: spec.Timeout}
	p := &preflight.Plan{Detail: d, Env: spec.Env, Dropped: []string{}, Servers: []preflight.Server{}}
	l := &Launch{Plan: p, spec: spec, id: newID(), shield: "off", starts: &starts{}}
	if !spec.Plain {
		if d.Agent = agent.Identify(spec.Agent); d.Agent == nil {
			return nil, fmt.Errorf("%q is neither claude nor codex; any other program is started with: agentrun run -- PROGRAM", spec.Agent)
		}
		p.Agent = d.Agent.Name()
	}
	if err := l.findPlaces(); err != nil {
		return nil, err
	}

	search := execve.Search{Path: spec.getenv("PATH"), Dir: cmp.Or(p.Dir, ".")}
	if d.Agent != nil {
		l.trail = execve.ParseTrail(spec.getenv(execve.TrailVariable))
		// What a shim hands back was planned already, by the session that it is in.
		returned := l.trail.Returned(spec.Args)
		if p.Management = returned; !returned {
			l.trail.Tried = nil
		}
		search.Self, search.Tried = l.spec.Helper, l.trail.Tried
	}
	p.Binary, l.viaShim, d.Lookup = search.Find(spec.Agent)
	p.Argv = append([]string{spec.Agent}, spec.Args...)
	if d.Lookup != nil || d.Agent == nil {
		return l, nil
	}
	if l.trail.Hops >= execve.MaxHops {
		d.Lookup = &execve.Failure{Code: execve.NotExecutable, Path: p.Binary,
			Message: "a loop of shims: it keeps leading back to agentrun", Fix: "take one of the shims off PATH, or give the real program's path"}
	}
	install := d.Agent.Install(p.Binary)
	purpose := d.Agent.Purpose(spec.Args, install.Version)
	p.Management, d.Hosting = p.Management || purpose == agent.Management, purpose == agent.Hosting
	if p.Version = install.Version; !p.Management && install.Binary != p.Binary {
		p.Binary, p.Argv[0] = install.Binary, install.Binary
		l.spec.SetEnv = slices.Concat(install.SetEnv, spec.SetEnv)
	}
	scripts, _ := search.Inspect(p.Binary)
	l.script = len(scripts) > 0
	if l.viaShim = install.Version == "" && (l.viaShim || l.script); p.Management {
		// Even this may start the user's MCP servers, and no ticket is theirs.
		p.Env = slices.DeleteFunc(slices.Clone(l.withTrail(p.Env, spec.Args)), func(pair string) bool {
			return strings.HasPrefix(pair, "AGENTRUN_OPERATOR_AUTHORIZATION=")
		})
	}
	return l, nil
}

func newID() string {
	var raw [6]byte
	_, _ = rand.Read(raw[:])
	return fmt.Sprintf("%x", raw)
}

// findPlaces finds the working directory, the state folder, the helper, and a
// place for the session's own folder.
func (l *Launch) findPlaces() error {
	spec, p := &l.spec, l.Plan
	dir, err := filepath.Abs(spec.Dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	switch {
	case err == nil:
		p.Dir, l.workspace = dir, state.Workspace(dir)
	case spec.Dir != "":
		return fmt.Errorf("cannot work in %s: %w", spec.Dir, errors.Unwrap(err))
	}
	l.state, _ = state.Locate(spec.getenv)

	if spec.Helper == "" {
		var failure *execve.Failure
		if spec.Helper, _, failure = (execve.Search{Path: spec.getenv("PATH"), Dir: cmp.Or(p.Dir, ".")}).Find("agentrun"); failure != nil {
			return errors.New("a session needs the agentrun binary: put it on PATH, or name it in Spec.Helper")
		}
	}
	if spec.Helper, err = filepath.Abs(spec.Helper); err != nil {
		return err
	}
	if base := l.sessionBase(); base != "" {
		l.folder = filepath.Join(base, monitor.FolderName(l.id))
	}
	return nil
}

// writable returns the first of the folders in which files can be made; "" if
// none. Its name goes into the agent's JSON or TOML, so it must be UTF-8.
func writable(folders ...string) string {
	for _, folder := range folders {
		if filepath.IsAbs(folder) && utf8.ValidString(folder) && unix.Access(folder+"/.", unix.W_OK|unix.X_OK) == nil && !full(folder) {
			return folder
		}
	}
	return ""
}

func full(folder string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(folder, &fs) == nil && fs.Blocks > 0 && fs.Bavail == 0
}

func (l *Launch) report(check, level, message, fix string) {
	d := l.Plan.Detail
	d.Problems = append(d.Problems, agent.Problem{Check: check, Level: level, Message: message, Fix: fix})
}

func (l *Launch) planSession(ctx context.Context) {
	p, d := l.Plan, l.Plan.Detail
	d.Problems = append(d.Problems, l.spec.Detail.Problems...)
	if l.folder == "" {
		l.report(agent.CheckSession, agent.Error, "there is no writable folder for the session's socket", "point TMPDIR at one; in a container, mount a volume or a tmpfs")
	}
	l.planGuard()
	l.checkHookTools()
	l.checkSystem(runtime.GOOS)
	if len(l.spec.Keep) > 0 {
		l.report(agent.CheckSession, agent.Note, "--keep: what matches "+strings.Join(l.spec.Keep, " or ")+" runs on after the session, outside agentrun's supervision", "")
	}
	if d.Agent == nil {
		l.setEnvironment(nil)
		p.Env = l.planSandbox(p.Env)
		if l.spec.Detail.LoginShell {
			l.checkStartUpFiles(startup.Files(p.Binary, startup.Login, p.Env))
		}
		return
	}

	if p.Dir == "" {
		l.report(agent.CheckSession, agent.Error, "the working directory has been deleted", "cd to one that exists")
	}
	// The agent's variables say where its configuration is, and that names more.
	p.Env = l.filter(nil).Env
	d.Prober = l.prober()
	projectsMCP := l.spec.Detail.Narrowed.MCP
	setup := d.Agent.Read(agent.Site{
		Args: l.spec.Args, Dir: cmp.Or(p.Dir, "/"), Env: p.Env,
		MCP: cmp.Or(projectsMCP, l.spec.MCP), ProjectsMCP: projectsMCP != "" && l.spec.MCP == "inherit",
		Terminal: l.spec.Foreground && terminal.IsTerminal(os.Stdout),
		Ask: func(args ...string) string {
			// A launch that will be refused does not start the agent for anything.
			refused := slices.ContainsFunc(slices.Concat(d.Problems, d.Facts.Problems), func(problem agent.Problem) bool {
				return problem.Level == agent.Error && !l.spec.SkipPreflight && !slices.Contains(l.spec.SkipChecks, problem.Check)
			})
			if refused {
				return ""
			}
			answer, _ := d.Prober.Ask(ctx, "", args...)
			return answer
		},
	})
	d.Facts = *setup.Facts()
	l.spec.MCP, d.MCP = d.Facts.MCP, d.Facts.MCP
	l.checkStrays()
	if d.Facts.NoTools = d.Facts.NoTools || l.spec.NoTools; d.Hosting {
		d.Facts.Problems, d.Facts.Servers, d.Facts.Headless = nil, nil, false
	}
	l.setEnvironment(d.Facts.Needs)

	l.noteVerified(ctx)

	wishes := l.wishes()
	d.Armed = wishes.Hook != nil && (wishes.Hook.Armed || wishes.Hook.AllTools) && wishes.Rehearsal == nil
	l.compose(setup, wishes)
	if wishes.Env = l.planSandbox(wishes.Env); l.spec.Sandbox != "off" {
		wishes.Confined, wishes.Proxied = l.confined.files, l.confined.proxied
		l.compose(setup, wishes)
	}
	// The margin is for a wrapper, which adds to the sum before it execs again.
	if execve.Size(p.Binary, p.Argv, p.Env, nil) > execve.Limit()-4096 {
		wishes.MaxArg = 1024
		l.compose(setup, wishes)
	}
	if !d.Facts.NoTools {
		l.checkStartUpFiles(d.Facts.StartUpFiles)
	}
	if t := wishes.Tool; d.Command.OffersTool {
		d.Facts.Servers = append(d.Facts.Servers, agent.Server{Name: t.Server, Source: "agentrun", Command: t.Argv[0], Args: t.Argv[1:]})
	}
	for _, s := range d.Facts.Servers {
		p.Servers = append(p.Servers, preflight.Server{Name: s.Name, Source: s.Source})
	}
}

// agentsSlack is how much longer than the hook's own deadline the agent waits.
// At its own timeout an agent would run the tool.
const agentsSlack = 10 * time.Second

func (l *Launch) wishes() agent.Wishes {
	spec, p := &l.spec, l.Plan
	w := agent.Wishes{Env: p.Env, Dir: l.folder, MaxArg: execve.MaxString(), Rehearsal: spec.Detail.Rehearsal}
	if p.Detail.Facts.NoTools || p.Detail.Hosting {
		return w
	}
	var chain hook.Chain
	for _, i := range spec.Interceptors {
		chain = append(chain, i)
	}
	for _, h := range spec.Hooks {
		chain = append(chain, h)
	}
	deadline := (chain.Timeout() + monitor.BuiltInTime + time.Second).Round(time.Second)
	h := &agent.Hook{
		Argv: helperArgv(spec.Helper, hookclient.Verb, hookclient.DeadlineFlag+deadline.String()), Timeout: deadline + agentsSlack,
		Armed: spec.Guard != "off", Strict: spec.Guard == "strict", AllTools: len(chain) > 0,
	}
	h.Calls = h.Armed || len(chain) > 0 || w.Rehearsal != nil || spec.MaxMemory > 0 || len(l.markers()) > 0
	if h.Calls || len(p.Detail.Withheld) > 0 {
		w.Hook = h
	}
	if len(spec.Detail.Checks) > 0 && spec.MCP == "inherit" {
		w.Tool = &agent.Tool{Server: "agentrun", Name: "run_ci", Argv: helperArgv(spec.Helper, "mcp"), Timeout: 24 * time.Hour}
	}
	if w.Hook != nil || w.Tool != nil {
		w.Env = environ.With(w.Env, hookclient.SocketVariable+"="+monitor.SocketIn(l.folder))
	}
	return w
}

// helperArgv is a command line that JSON and TOML can hold. A path that is not
// UTF-8 goes in octal, for a shell to turn back into its bytes.
func helperArgv(helper string, args ...string) []string {
	if utf8.ValidString(helper) {
		return append([]string{helper}, args...)
	}
	var octal []byte
	for _, c := range []byte(helper) {
		octal = fmt.Appendf(octal, `\%03o`, c)
	}
	return append([]string{"/bin/sh", "-c", `exec "$(printf "$0")" "$@"`, string(octal)}, args...)
}

func (l *Launch) compose(setup agent.Setup, w agent.Wishes) {
	p := l.Plan
	c := setup.Compose(w)
	if p.Detail.Hosting {
		c = agent.Command{Args: l.spec.Args, Endpoints: c.Endpoints}
	}
	p.Detail.Command, p.Credential = c, c.Credential.Name
	p.Argv = append(p.Argv[:1:1], c.Args...)
	p.Env = l.withTrail(environ.With(w.Env, c.SetEnv...), c.Args)
	p.Files = nil
	for _, f := range c.Files {
		p.Files = append(p.Files, f.Path)
	}
}

// withTrail lets a later agentrun see that a shim has led back to it.
func (l *Launch) withTrail(env, args []string) []string {
	if !l.viaShim {
		return env
	}
	return environ.With(env, l.trail.Extend(l.Plan.Binary, args))
}

func (l *Launch) prober() *probe.Prober {
	return &probe.Prober{
		Binary: l.Plan.Binary, Dir: l.Plan.Dir, State: l.state,
		Env: func(args []string) []string { return l.withTrail(l.Plan.Env, args) },
	}
}
