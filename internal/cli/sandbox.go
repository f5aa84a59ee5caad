package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/preflight"
)

func isInSandbox() bool {
	outer, inside := session.Enclosing()
	return inside && outer.IsSandboxed()
}

func whyCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "why", Before: inWorkspace, Usage: "say what the sandbox makes of a path or a host, and by which rule", ArgsUsage: "PATH|HOST", Flags: o.Flags(false),
		Description: "Exits 0 if it can be read or reached, and 1 if it is closed. Inside a session, it answers for that session.\n\n" +
			"Examples:\n  agentrun --sandbox why ~/.ssh\n  agentrun --sandbox why github.com",
		Action: taking(1, withOptions(o, explainAccess)),
	}
}

// subjectOf returns an absolute path, or a host as it was given. A name with no dot is taken for a file's.
func subjectOf(operand string) (string, error) {
	if rest, inHome := strings.CutPrefix(operand+"/", "~/"); inHome {
		return filepath.Join(os.Getenv("HOME"), rest), nil
	}
	looksLikePath := strings.HasPrefix(operand, ".") || strings.Contains(operand, "/")
	looksLikeHost := !looksLikePath && (strings.ContainsAny(operand, ".:") || operand == "localhost")
	if strings.Contains(operand, "://") || (looksLikeHost && !disk.Exists(operand)) {
		return operand, nil
	}
	return filepath.Abs(operand)
}

// answer is the access under some agents' sandboxes.
type answer struct {
	sandbox.Access
	agents []string
}

func explainAccess(c *cli.Context, o *options.Options) error {
	subject, err := subjectOf(c.Args().First())
	if err != nil {
		return err
	}
	answers, err := answersOn(o, subject)
	if err != nil {
		return err
	}
	code := 1
	for _, a := range answers {
		line := subject + ": " + describeAccess(a.Access, filepath.IsAbs(subject))
		if len(answers) > 1 {
			line = "for " + strings.Join(a.agents, " and ") + ", " + line
		}
		fmt.Println(redact.Printable(line))
		if a.Readable {
			code = 0
		}
	}
	return diag.Exit(code)
}

// answersOn asks the enclosing session, or else plans a launch of each installed agent, since they open different things.
func answersOn(o *options.Options, subject string) (answers []answer, err error) {
	if outer, inside := session.Enclosing(); inside && !o.Given("sandbox") {
		access, err := outer.Client.Why(subject)
		return []answer{{Access: access}}, err
	}
	plans, err := plansForWhy(o)
	for _, p := range plans {
		access := sandbox.Access{Readable: true, Writable: true, Why: "the sandbox is off; to ask about it, put --sandbox first"}
		if p.Sandbox != nil {
			access, err = p.Sandbox.Policy.Explain(subject)
		}
		if err != nil {
			return nil, fmt.Errorf("%q is neither a path nor a host: %w", subject, err)
		}
		at := slices.IndexFunc(answers, func(a answer) bool { return a.Access == access })
		if at < 0 {
			at = len(answers)
			answers = append(answers, answer{Access: access})
		}
		answers[at].agents = append(answers[at].agents, p.Agent)
	}
	return answers, err
}

// plansForWhy plans a launch of each installed agent or, with none, of a shell.
func plansForWhy(o *options.Options) (plans []*preflight.Plan, err error) {
	request, _, err := o.Request(ci.Shell, nil)
	if err != nil {
		return nil, err
	}
	// The context is over, so that no agent is started just to be asked something.
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for _, a := range registry.All() {
		launch := request
		launch.Agent = a.Name()
		p, err := preflight.Make(ctx, launch)
		if err == nil && p.Missing == nil {
			plans = append(plans, p)
		}
	}
	if len(plans) > 0 {
		return plans, nil
	}
	p, err := preflight.ForChecks(request)
	if err != nil {
		return nil, err
	}
	return []*preflight.Plan{p}, nil
}

func describeAccess(a sandbox.Access, isPath bool) string {
	switch {
	case !a.Readable:
		return "closed (" + a.Why + "); to open it, " + a.ToRead
	case !isPath:
		return "reachable (" + a.Why + ")"
	case a.Writable:
		return "readable and writable (" + a.Why + ")"
	}
	return "readable, not writable (" + a.Why + "); to write it, " + a.ToWrite
}

func allowCommand() *cli.Command {
	return &cli.Command{
		Name: "allow", Usage: "open the sandbox further, take a change that it held back, or let one kill through", ArgsUsage: "OPTION... [SESSION]",
		Flags: []cli.Flag{
			&cli.GenericFlag{Name: "host", Value: new(repeated), Usage: "add `NAME`, *.NAME or NAME:PORT to the allowlist"},
			&cli.GenericFlag{Name: "port", Value: new(repeated), Usage: "add the local service on `PORT` to the allowlist"},
			&cli.GenericFlag{Name: "read", Value: new(repeated), Usage: "with --save, let the sandbox read `PATH`"},
			&cli.GenericFlag{Name: "write", Value: new(repeated), Usage: "with --save, let the sandbox write `PATH`"},
			&cli.BoolFlag{Name: "save", Usage: "keep the grants for this project's later sessions"},
			&cli.GenericFlag{Name: "path", Value: new(repeated), Usage: "take the held-back changes to `PATH`, and to all below it"},
			&cli.StringFlag{Name: "kill", Usage: "let one kill of the protected process `PID` through"},
		},
		Description: "It works only from outside any session. SESSION is an id, or the start of one; by default, this workspace's latest.\n\n" +
			"Examples:\n  agentrun allow --host docs.example.com\n  agentrun allow --save --port 5432\n  agentrun allow --path .mcp.json\n  agentrun allow --kill 4022",
		Action: allow,
	}
}

// repeated collects the values of a flag as they are, commas and all.
type repeated []string

func (r *repeated) Set(value string) error {
	*r = append(*r, value)
	return nil
}

func (r *repeated) String() string { return strings.Join(*r, " ") }

func valuesOf(c *cli.Context, flag string) []string { return *c.Generic(flag).(*repeated) }

// sessionOperand returns a command's one optional operand, and applies the options after it.
func sessionOperand(c *cli.Context) (prefix string, err error) {
	for rest := c.Args().Slice(); len(rest) > 0 && err == nil; {
		var w words.Word
		w, rest = words.Next(c.Command.Flags, rest)
		switch {
		case w.Flag != nil:
			err = w.Apply(c)
		case w.Kind == words.Operand && prefix == "":
			prefix = w.Text
		default:
			err = options.Misuse(c, "unexpected argument %q", w.Text)
		}
	}
	return prefix, err
}

func allow(c *cli.Context) error {
	prefix, err := sessionOperand(c)
	if err != nil {
		return err
	}
	if err := outsideOnly(c); err != nil {
		return err
	}
	dir, _ := state.Locate(os.Getenv)
	workspace := gitrepo.Root(".")
	project := sandbox.ProjectOf(dir, workspace)
	grants, hosts, err := grantsOf(c)
	if err != nil {
		return err
	}
	paths := valuesOf(c, "path")
	opensFiles := len(grants.AllowRead)+len(grants.AllowWrite) > 0
	opens := opensFiles || len(hosts) > 0
	record, errNoSession := session.Pick(session.Live(dir), history.ResolveID(dir, prefix), workspace, "live session")
	switch victim := c.String("kill"); {
	case victim != "" && !opens && len(paths) == 0:
		pid, err := strconv.Atoi(victim)
		if err != nil || pid <= 0 {
			return options.Misuse(c, "%q is not a pid", victim)
		}
		if errNoSession != nil {
			return errNoSession
		}
		return allowKill(record, pid)
	case victim != "" || opens == (len(paths) > 0):
		return options.Misuse(c, "say what to allow: either hosts, ports and paths to open, or --path, or --kill")
	case !opens:
		return takeHeld(project, paths)
	case !c.Bool("save") && opensFiles:
		return options.Misuse(c, "a live session's files cannot change; add --save, and start it again")
	case !c.Bool("save") && errNoSession != nil:
		return errNoSession
	case !c.Bool("save"):
		return allowHosts(record, hosts)
	}
	if _, err := dir.Ensure(); err != nil {
		return err
	}
	if prefix != "" && errNoSession == nil {
		project = sandbox.ProjectOf(dir, record.Workspace)
	}
	if err := project.Save(grants); err != nil {
		return err
	}
	fmt.Println("saved for this project's sandboxes, in", redact.Printable(project.GrantsFile()))
	if errNoSession == nil {
		_ = allowHosts(record, hosts) // it may have no allowlist
	}
	return nil
}

// grantsOf returns what the options open, and its hosts and ports as entries of an allowlist.
func grantsOf(c *cli.Context) (grants sandbox.Terms, hosts []string, err error) {
	grants.AllowHosts = valuesOf(c, "host")
	hosts = slices.Clone(grants.AllowHosts)
	for _, text := range valuesOf(c, "port") {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port == 0 {
			return grants, nil, options.Misuse(c, "%q is not a port", text)
		}
		grants.AllowPorts = append(grants.AllowPorts, int(port))
		hosts = append(hosts, "localhost:"+text)
	}
	for _, host := range hosts {
		if problem := new(proxy.Network).AllowHost(host); problem != nil {
			return grants, nil, problem
		}
	}
	for flag, list := range map[string]*[]string{"read": &grants.AllowRead, "write": &grants.AllowWrite} {
		for _, path := range valuesOf(c, flag) {
			if !disk.Exists(path) {
				return grants, nil, diag.Errorf("create it first, or correct the path", "--%s %q: no such file or directory", flag, path)
			}
			*list = append(*list, disk.Physical(path))
		}
	}
	return grants, hosts, nil
}

func allowHosts(record session.Record, hosts []string) error {
	for _, host := range hosts {
		if err := record.Client().AllowHost(host); err != nil {
			return err
		}
		fmt.Println("session", record.Session, "can now reach", redact.Printable(host))
	}
	return nil
}

func takeHeld(project sandbox.Project, paths []string) error {
	for _, path := range paths {
		// A link at the end of the path may be the very change.
		absolute, _ := filepath.Abs(path)
		taken, err := project.Held().Take(filepath.Join(disk.Physical(filepath.Dir(absolute)), filepath.Base(absolute)))
		if err == nil && len(taken) == 0 {
			taken, err = project.Held().Take(disk.Physical(absolute))
		}
		for _, change := range taken {
			fmt.Println("took the change to", redact.Printable(change.Path))
		}
		if err != nil {
			return err
		}
		if len(taken) == 0 {
			return diag.Errorf("run it in the project's folder; `agentrun report` lists what a session had held back", "no change to %s is held back", path)
		}
	}
	return nil
}

func allowKill(record session.Record, pid int) error {
	what, err := record.Client().AllowKill(pid)
	if err != nil {
		return err
	}
	fmt.Println("session", record.Session, "can now kill", redact.Printable(what)+", once")
	return nil
}
