package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/preflight"
)

func runCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "supervise any program, without hooks", ArgsUsage: "-- PROGRAM [ARGS]", Flags: o.Flags(false),
		Description: "Example:\n  agentrun --timeout 5m run -- make e2e",
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return options.Misuse(c, "no program was named")
			}
			return launch(o, target{program: c.Args().First(), args: c.Args().Tail(), plain: true})
		},
	}
}

// target is what a command line asks to be started.
type target struct {
	program string
	args    []string
	// plain says that the program is not taken for an agent.
	plain bool
	// byShim says that agentrun was started under the agent's name.
	byShim bool
	// typed are the options before the agent's name.
	typed []string
}

// bareRequest is the request that the target makes with no configuration.
func (t target) bareRequest() launcher.Spec {
	return launcher.Spec{Agent: t.program, Args: t.args, Plain: t.plain, Helper: options.Helper()}
}

// purpose says what the target asks of its agent. found is false if there is no such agent.
func (t target) purpose() (purpose agent.Purpose, found bool) {
	program, err := preflight.Begin(t.bareRequest())
	switch {
	case err != nil:
		return agent.Session, false
	case program.Purpose != agent.Session:
		return program.Purpose, true
	}
	return agent.Session, program.Missing == nil
}

// requestFor returns the request for a launch that stands in for this process. With
// ask, the user may be asked about the project's checks. A management command is asked
// no question, and no mistake in agentrun's configuration stands in its way.
func requestFor(o *options.Options, t target, ask bool) (launcher.Spec, error) {
	request, c, err := o.Request(t.program, t.args)
	hasQuestion := ask && request.Project.HasRefusedChecks
	if !t.plain && (err != nil || hasQuestion) {
		purpose, found := t.purpose()
		if purpose == agent.Management {
			return t.bareRequest(), nil
		}
		if hasQuestion && found && purpose == agent.Session {
			options.ConfirmChecks(&request, c, "in this session")
		}
	}
	if t.byShim && request.Sandbox != mode.SandboxOff && isInSandbox() { // that one holds for this agent too
		request.Sandbox = mode.SandboxOff
		request.Net = mode.NetAuto
		request.DenyRead = nil
		request.DenyWrite = nil
	}
	request.Plain = t.plain
	request.Foreground = true
	request.ExitsNext = true
	return request, err
}

func launch(o *options.Options, t target) error {
	// More would take more threads, and a job may have used up the limit on them.
	if runtime.GOMAXPROCS(0) > 2 {
		runtime.GOMAXPROCS(2)
	}
	if t.plain {
		proc.SetTitle("run")
	} else {
		proc.SetTitle(filepath.Base(t.program))
	}
	request, err := requestFor(o, t, o.Hosted == nil)
	if err != nil {
		return err
	}
	request.StartsNext = true
	request.Typed = append(optionVariables(), t.typed...)
	if o.Hosted != nil {
		if request.Sandbox != mode.SandboxOff {
			return diag.Errorf("keep a sandboxed session in tmux", "the sandbox that you have asked for cannot hold a background session, which has to reach its service")
		}
		request.SetEnv = append(request.SetEnv, o.Hosted.Needed...)
	}
	l, err := launcher.Prepare(context.Background(), request)
	if err != nil {
		return err
	}
	findings.Print(l.Report)
	ownArgs := os.Args[:max(0, len(os.Args)-len(t.args))]
	findings.PlaceOptions(l.Plan.Agent, ownArgs, l.Report)
	if code := l.Report.ExitCode(); code != 0 {
		return diag.Exit(code)
	}
	isWatched := o.Hosted == nil && terminal.CanAsk(os.Stdin, os.Stderr)
	isCovered := isWatched && l.Plan.TakesScreen()
	if isCovered && !findings.Acknowledge(l.Plan, l.Report) {
		return diag.Exit(128 + int(syscall.SIGINT))
	}
	if l.Plan.Management {
		p := l.Plan
		voice.Fail(fmt.Errorf("cannot start %s: %w", p.Binary, syscall.Exec(p.Binary, p.Argv, p.Env)))
		return diag.Exit(diag.ExitNotExecutable)
	}
	withheld := findings.UntoldWithheld(l.Plan)
	findings.TellWithheld(withheld, diag.Retry(l.Plan.Agent, "--env-allow NAME"))
	if l.Plan.TakesScreen() {
		proc.TakeName(l.Plan.Agent)
	}

	began := time.Now()
	s, err := l.Start(context.Background(), launcher.Stdio{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
	if err != nil {
		return err
	}
	terminated := noteTermination()
	proc.FreeStartUpMemory()
	r := s.Wait()
	signal.Ignore(syscall.SIGPIPE) // a closed stderr must not change the exit code
	if isCovered {
		findings.Print(l.Report)
		findings.TellWithheld(withheld, diag.Retry(l.Plan.Agent, "--env-allow NAME"))
	}
	wentWrong := r.TimedOut || r.Contaminated || r.Err != nil
	if wentWrong || len(r.Notes) > 0 {
		conclude(r, began, request.Timeout, terminated)
	}
	return diag.Exit(r.Code)
}

// conclude says how a session ended. Nobody may be reading stderr, so it gives up
// on a signal, and soon after the session's timeout or the signal that ended it.
func conclude(r launcher.Result, began time.Time, timeout time.Duration, terminated <-chan os.Signal) {
	const lastWords = time.Second
	said := make(chan struct{})
	go func() {
		defer close(said)
		for _, note := range r.Notes {
			voice.Say("%s", note)
		}
		if r.TimedOut && !r.Stalled && !r.Looped {
			voice.Say("the session reached its --timeout and was ended")
		}
		if r.Contaminated {
			voice.Warn("this session contaminated the workspace; see `agentrun status`")
		}
		voice.Fail(r.Err)
	}()
	var expired <-chan time.Time
	if r.Code > 128 || len(terminated) > 0 {
		expired = time.After(lastWords)
	} else if timeout > 0 {
		expired = time.After(max(timeout-time.Since(began), 0) + lastWords)
	}
	interrupted, _ := interruptible()
	select {
	case <-said:
	case <-expired:
	case <-interrupted.Done():
	}
}
