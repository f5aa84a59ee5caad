package monitor

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// runs decides what follows when a headless agent has exited by itself: a wait for a limit to end, the
// required checks, and after either perhaps another run of the agent, on the same conversation.
//
// The sandbox, the journal and the agent's jobs last for the whole session. Its MCP daemons last for one run.
type runs struct {
	*monitor
	checks session.ApprovedChecks
	output *output // nil if the agent has the session's stdout itself

	// began is when the latest run did.
	began time.Time

	limits limitsInARow
	// moreTurns counts the runs that a failed check has led to.
	moreTurns int
	// failed names the checks that failed when they last ran.
	failed []string

	// doing says, to follow "while", what the session does between two runs.
	doing string
	// ending says why the work is not finished, and closingLines tell the user of the checks or the limit.
	ending       string
	closingLines []string
}

// conversationID matches an id that is safe among the agent's arguments. Any process of the session can call the hook.
var conversationID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9a-fA-F][0-9a-fA-F-]{7,63}$`) })

// whyNoResumption says, to follow "since", why the agent that has just exited cannot be started again; "" if it can.
func (r *runs) whyNoResumption() string {
	resumption := r.order.Resumption
	if resumption == nil {
		return "its command line rules that out"
	}
	if start := r.calls.sessionStart.Load(); start == nil || !conversationID().MatchString(start.Conversation) {
		return "it has not told agentrun its conversation's id"
	}
	usage, costUSD := r.tracker.Used()
	switch budget := resumption.Budget; {
	case budget.Flag == "":
	case costUSD == nil && usage != agent.Usage{}:
		return "it does not record how much of its " + budget.Flag + " it has spent"
	case costUSD != nil && *costUSD >= budget.USD:
		return "it has spent its " + budget.Flag
	}
	return ""
}

// next comes when the agent has ended, and reports whether it runs again.
func (r *runs) next(end agentEnd, s *supervisor, t *teardown) bool {
	endedByItself := r.life.current() == running && end.forwarded == 0 && end.status.Exited()
	if !endedByItself {
		return false
	}
	var step func(context.Context) (prompt string)
	if end.status.ExitStatus() == 0 && r.order.RunsChecks {
		step = r.runChecks
	} else if end.status.ExitStatus() != 0 && r.order.NamesLimit {
		step = r.planWait()
	}
	if step == nil {
		return false
	}

	r.life.moveTo(betweenRuns)
	r.exits.sessionEnds() // the agent has stopped its daemons on its way out
	r.guard.AgentExited()
	r.tracker.AgentExited()
	r.concludeServers()
	if r.account.snapshot().Failure != "" {
		return false
	}
	if r.child.hasUser { // a Ctrl-C may come by the pty
		_ = r.child.bringForward(os.Getpid())
	}
	var prompt string
	mayGoOn := s.between(func(ctx context.Context) {
		t.endDaemons()
		r.daemons.containers.stop(r.engine(), r.order.Dir, r.account)
		if r.box != nil {
			r.box.Sync()
		}
		// Each step into Landlock makes a domain of its own, from which an earlier one's keeper
		// cannot be seen. So checks use the installed binary, and the next run gets a new keeper.
		if r.entersWithKeeper() {
			r.binary.close()
		}
		if prompt = step(ctx); prompt != "" {
			r.tracker.BeginRun()
		}
	})
	if !mayGoOn || prompt == "" {
		return false
	}
	r.doing = ""
	if err := r.resume(prompt); err != nil {
		r.account.fail(fmt.Errorf("cannot resume the agent: %w", err))
		return false
	}
	return true
}

// resume starts the agent again, and gives it the prompt.
func (r *runs) resume(prompt string) error {
	var spentUSD float64
	if _, costUSD := r.tracker.Used(); costUSD != nil {
		spentUSD = *costUSD
		r.output.isCostCarried = true
	}
	args := r.order.Resumption.Args(r.calls.sessionStart.Load().Conversation, spentUSD)
	argv := append([]string{r.order.Argv[0]}, args...)
	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	go func() {
		defer feed.Close()
		_, _ = io.WriteString(feed, prompt) // an agent that does not read it has failed, and says why
	}()
	if r.entersWithKeeper() {
		if err := r.binary.renew(); err != nil {
			return err
		}
	}
	r.began = time.Now()
	r.calls.sessionStart.Store(nil)
	r.daemons.servers.restart()
	err = r.output.withStdout(r.files.stdout, func(stdout uintptr) error {
		return r.child.respawn(r.box, r.command(argv, stdin.Fd(), stdout))
	})
	if err != nil {
		return err
	}
	r.table.whenReady().SetAgent(r.child.id().PID)
	r.life.moveTo(running)
	r.exits.agentResumes()
	if r.entersWithKeeper() {
		r.binary.keep(true)
	}
	r.record.add(r.child.id())
	r.account.Log(journal.Event{Kind: journal.KindResumed, Agent: programName(r.order), PID: r.child.id().PID})
	wake(r.rescan)
	return nil
}

// say tells the user something at once, on the session's stderr. It does not wait long for a reader.
func (r *runs) say(ctx context.Context, format string, args ...any) {
	const patience = time.Second
	line := "agentrun: " + redact.Printable(fmt.Sprintf(format, args...)) + "\n"
	said := make(chan struct{})
	go func() {
		defer close(said)
		_, _ = syscall.Write(r.files.stderr, []byte(line)) // by os.Stderr, a closed pipe would end the monitor
	}()
	select {
	case <-said:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

// describeEnding says how the session ended, to follow its name.
func (r *runs) describeEnding(o session.Outcome) string {
	wasCutShort := o.Failure != "" || o.TimedOut || o.Status.Signaled()
	switch {
	case wasCutShort && r.doing != "":
		return describeEnding(o) + ", while " + r.doing
	case wasCutShort || r.ending == "":
		return describeEnding(o)
	case o.Contaminated:
		return r.ending + ", and contaminated the workspace"
	}
	return r.ending
}
