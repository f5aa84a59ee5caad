package main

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
	"github.com/agentrun/agentrun/internal/execve"
	"github.com/agentrun/agentrun/internal/idle"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/internal/voice"
	"github.com/agentrun/agentrun/launcher"
)

func runCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "supervise any program, without hooks", ArgsUsage: "-- PROGRAM [ARGS]", Flags: o.Flags(false),
		Description: "Example:\n  agentrun --timeout 5m run -- make e2e",
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return usage(c, "no program was named")
			}
			return launch(o, c.Args().First(), c.Args().Tail(), true)
		},
	}
}

// prepare plans a launch that stands in for this process. With ask, the user
// may be asked about the project's checks.
func prepare(o *options.Options, program string, args []string, plain, ask bool) (*launcher.Launch, error) {
	spec, c, err := o.Spec(program, args)
	spec.Plain, spec.Foreground = plain, true
	// A management command is asked no question, and no mistake in our own
	// configuration stands in its way.
	if !plain && (err != nil || (ask && spec.Detail.ChecksRefused)) {
		bare := launcher.Spec{Agent: program, Args: args, Helper: options.Helper(), NoTools: true}
		if l, _ := launcher.Prepare(context.Background(), bare); l != nil && l.Plan.Management {
			return l, nil
		} else if l != nil && err == nil && l.Plan.Binary != "" && !l.Plan.Detail.Hosting {
			options.ConfirmChecks(spec.Detail, c, "in this session")
		}
	}
	if err != nil {
		return nil, err
	}
	spec.Detail.ExitsNext = true
	return launcher.Prepare(context.Background(), spec)
}

func launch(o *options.Options, program string, args []string, plain bool) error {
	// More would take more threads, and a job may have used up the limit on them.
	if runtime.GOMAXPROCS(0) > 2 {
		runtime.GOMAXPROCS(2)
	}
	if plain {
		title.Set("run")
	} else {
		title.Set(filepath.Base(program))
	}
	l, err := prepare(o, program, args, plain, true)
	if err != nil {
		return err
	}
	voice.Report(l.Report)
	voice.PlaceOptions(l.Plan.Agent, l.Report)
	if code := l.Report.ExitCode(); code != 0 {
		return voice.Exit(code)
	}
	if p := l.Plan; p.Management {
		voice.Fail(fmt.Errorf("cannot start %s: %w", p.Binary, syscall.Exec(p.Binary, p.Argv, p.Env)))
		return voice.Exit(execve.NotExecutable)
	}
	options.TellWithheld(l.Plan, agent.Retry(l.Plan.Agent, "--env-allow NAME"))

	began := time.Now()
	s, err := l.Start(context.Background(), launcher.Stdio{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
	if err != nil {
		return err
	}
	time.AfterFunc(idle.After, idle.Shrink)
	r := s.Wait()
	signal.Ignore(syscall.SIGPIPE) // a closed stderr must not change the exit code
	if len(r.Notes) > 0 || r.TimedOut || r.Contaminated || r.Err != nil {
		conclude(r, began, l.Plan.Detail.Timeout)
	}
	return voice.Exit(r.Code)
}

// conclude says how a session ended. Nobody may be reading stderr, so it gives up
// on a signal, and soon after the session's timeout or the signal that ended it.
func conclude(r launcher.Result, began time.Time, timeout time.Duration) {
	const lastWords = time.Second
	said := make(chan struct{})
	go func() {
		defer close(said)
		for _, note := range r.Notes {
			voice.Say("%s", note)
		}
		if r.TimedOut {
			voice.Say("the session reached its --timeout and was ended")
		}
		if r.Contaminated {
			voice.Warn("this session contaminated the workspace; see `agentrun status`")
		}
		voice.Fail(r.Err)
	}()
	var expired <-chan time.Time
	if r.Code > 128 {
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
