package batchcli

import (
	"context"
	"os/exec"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/batch/fleet"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/launcher/mode"
)

func workerCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "worker", Usage: "run the fleet's items on this machine, with its credentials", ArgsUsage: "[OPTIONS]",
		Flags: append([]cli.Flag{
			&cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, Value: 4, Usage: "run `N` items at once"},
			&cli.StringSliceFlag{Name: "agent", DefaultText: "those on PATH", Usage: "offer this `AGENT`: " + registry.Names(", ") + " or the path of either; repeatable"},
			&cli.BoolFlag{Name: "allow-tools", DisableDefaultText: true, Usage: "let a job have --tools, in the current folder"},
			&cli.StringSliceFlag{Name: "allow-arg", KeepSpace: true, Usage: "let a job pass this exact `WORD` to the agent; repeatable"},
			&cli.BoolFlag{Name: "allow-args", DisableDefaultText: true, Usage: "let a job with --tools pass any arguments, and so run any command; not with --sandbox"},
			rateFlag(), sharedFlag(),
		}, o.Flags(false)...),
		Description: `agentrun's options, such as --sandbox and --auth, and its configuration apply to every item.
The first signal lets the attempts under way finish; the second hands them to other workers.

Examples:
  agentrun-fleet worker -j 8 --rate 50/m
  agentrun-fleet worker --sandbox --allow-tools --allow-arg=--allowedTools=Read --shared-dir /mnt/fleet`,
		Action: func(c *cli.Context) error { return work(c, o) },
	}
}

// workerOf returns the worker that the command line asks for, without its agents.
func workerOf(c *cli.Context, o *options.Options) (w fleet.Worker, err error) {
	w = fleet.Worker{Jobs: c.Int("jobs"), Say: say,
		Policy: fleet.Policy{Tools: c.Bool("allow-tools"), Args: c.StringSlice("allow-arg"), AnyArgs: c.Bool("allow-args")}}
	switch {
	case c.NArg() > 0:
		return w, options.Misuse(c, "unexpected argument %q", c.Args().First())
	case w.Jobs < 1 || w.Jobs > queue.MaxJobs:
		return w, options.Misuse(c, "-j must be from 1 to %d", queue.MaxJobs)
	case w.Policy.AnyArgs && !w.Policy.Tools:
		return w, diag.Errorf("add --allow-tools, or list the words with --allow-arg", "--allow-args would let a job turn tools on")
	}
	w.Base, _, err = o.Request("", nil)
	switch {
	case err != nil:
		return w, err
	case len(w.Base.Args) > 0:
		return w, diag.Errorf("a job passes arguments, if --allow-arg lets it", "a worker takes no --args-file")
	case w.Policy.AnyArgs && w.Base.Sandbox != mode.SandboxOff:
		// The sandbox opens the files and hosts that an agent's arguments name.
		return w, diag.Errorf("list the words with --allow-arg, or give --sandbox=off", "--allow-args would let a job widen the sandbox, as with --add-dir")
	}
	w.Base.Env = fleet.WithoutTemporal(w.Base.Env)
	w.Base.Helper, err = sibling.Find("a worker", sibling.Agentrun)
	return w, err
}

func work(c *cli.Context, o *options.Options) error {
	proc.SetTitle("fleet", "worker")
	w, err := workerOf(c, o)
	if err != nil {
		return err
	}
	drain, ctx := watchSignals(w.Base.Timeout)
	// The agents come first: --rate must not change for a worker that cannot start.
	w.Policy.Agents, err = offer(ctx, w.Base, c.StringSlice("agent"))
	if err != nil {
		return err
	}
	client, shared, err := join(ctx, c, true, func(line string) { voice.Warn("%s", line) })
	if err != nil {
		return err
	}
	defer client.Close()
	w.Shared = shared
	return client.Work(ctx, drain.Done(), w)
}

// offer returns the agents that pass preflight: all of those named, or else any on PATH.
func offer(ctx context.Context, base launcher.Spec, named []string) (ready []string, _ error) {
	agents := named
	for _, known := range registry.All() {
		if _, err := exec.LookPath(known.Name()); err == nil && len(named) == 0 {
			agents = append(agents, known.Name())
		}
	}
	for _, name := range agents {
		pool, err := openPool(ctx, base, job.Job{Agent: name})
		if err == nil {
			pool.Close()
			ready = append(ready, name)
			voice.Say("offering %s, paid by %s", name, payer(pool))
		} else if len(named) > 0 {
			return nil, err
		} else {
			voice.Fail(err)
			voice.Warn("%s is not offered", name)
		}
	}
	if len(ready) == 0 {
		return nil, diag.Errorf("install "+registry.Names(" or ")+" and log in, or give its path with --agent", "this machine has no agent that can work")
	}
	return ready, nil
}
