package activity

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state/journal"
)

const (
	// The model is told of a loop with its round number tellAt, and a headless session is ended after endAt.
	tellAt, endAt = 10, 50
	// A call that takes longCall or more has waited, unless its commands have used a tenth of that time on a CPU.
	longCall = time.Second
)

// pauses matches a call that says that it waits, however briefly: a command sleep or wait, or a function that sleeps.
var pauses = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(?:^|[;&|("'\x60]|\\n|\b(?:do|then|else) )\s*(?:[/\w]*/)?(?:u?sleep|wait)(?:\s|;|$)|\b(?:u?sleep|setTimeout)\(`)
})

// deedOf returns a text that is the same for calls that do the same. For a shell that is the command, without the model's description.
func deedOf(traits agent.Traits, tool, input string) string {
	command, _ := traits.ShellCommand(tool, json.RawMessage(input))
	return cmp.Or(command, tool+" "+input)
}

// round is one call of the model's with its result.
type round struct {
	deed, output string
	took         time.Duration
	// toolTime is [Session.ToolTime] at its end.
	toolTime time.Duration
}

// loop counts how often in a row a thread has made the same call, with the same result and no waiting.
type loop struct {
	last   round
	count  int
	isTold bool
	// isWaitInVain says that the transcript has given no result during a whole wait, nor since.
	isWaitInVain bool
}

func (l *loop) add(next round, traits agent.Traits) {
	last := l.last
	l.last = next
	l.isWaitInVain = false
	if next.deed != last.deed || !isSameOutput(next.output, last.output, traits) || pauses().MatchString(next.deed) {
		l.count = 1
		l.isTold = false
		return
	}
	// A round that has waited unannounced only goes uncounted: a busy machine can make any call look like that.
	hasWaited := next.took >= longCall && next.toolTime-last.toolTime < next.took/10
	if !hasWaited {
		l.count++
	}
}

func isSameOutput(a, b string, traits agent.Traits) bool {
	if a == b || traits.VaryingText == "" {
		return a == b
	}
	varying := regexp.MustCompile(traits.VaryingText)
	return varying.ReplaceAllString(a, "") == varying.ReplaceAllString(b, "")
}

// isRepeatedBy reports whether a call that the hook sees begins the next round. That is so if it is
// the same call, or if the transcript shows the model to have made the same one, such as a script.
func (th *thread) isRepeatedBy(deed string, traits agent.Traits) bool {
	if deed == th.loop.last.deed {
		return true
	}
	for _, r := range th.requests {
		if deedOf(traits, r.Tool, r.Input) == th.loop.last.deed {
			return true
		}
	}
	return false
}

func (l *loop) describe() string {
	const longestDeed = 200
	return fmt.Sprintf("`%s` gave the same result %d times in a row", redact.Printable(excerpt(l.last.deed, longestDeed)), l.count)
}

// CheckLoop comes before a hook call is judged. It returns what the model is told with the result of a call
// that goes round in a loop, and whether the session is being ended for one.
func (t *Tracker) CheckLoop(call agent.Call) (warning string, isOver bool) {
	if call.Event != agent.PreToolUse && call.Event != agent.Stop {
		return "", false
	}
	deed := deedOf(t.calls.traits, call.ToolName, string(call.ToolInput))
	t.AwaitTranscript(func() bool { return t.mayReachLimit(call) })
	isStillBehind := t.mayReachLimit(call)
	t.mu.Lock()
	defer t.mu.Unlock()
	th := t.threads.of(call)
	th.loop.isWaitInVain = th.loop.isWaitInVain || isStillBehind
	isDue := th.loop.count >= tellAt-1 && !th.loop.isTold
	if t.hasLooped || !isDue || !th.isRepeatedBy(deed, t.calls.traits) {
		return "", t.hasLooped
	}
	th.loop.isTold = true
	t.session.Log(journal.Event{Kind: journal.KindLoop, Detail: th.loop.describe() + "; the model was told"})
	warning = fmt.Sprintf("%sYou are in a loop: you have now made this same call %d times in a row, and the result has not changed so far. "+
		"Try something else, or stop and tell the user what is in the way. If you are waiting for something, sleep between the tries.", guard.VetoWarn, th.loop.count+1)
	if t.order.Headless {
		warning += fmt.Sprintf(" After %d times the session is ended.", endAt)
	}
	return warning, false
}

// mayReachLimit reports whether results that the transcript still lacks could bring a loop to one of its limits.
// That takes a model which answers faster than the agent writes.
func (t *Tracker) mayReachLimit(call agent.Call) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	th := t.threads.of(call)
	if th.loop.isWaitInVain {
		return false
	}
	deed, unanswered := t.calls.latestUnanswered(th)
	known := 0
	if deed == th.loop.last.deed {
		known = th.loop.count
	}
	reaches := func(limit int) bool { return known < limit && known+unanswered >= limit }
	return (reaches(tellAt-1) || reaches(endAt)) && !pauses().MatchString(deed)
}

// noticeLoop has a headless session ended if it is time to. The caller holds mu.
func (t *Tracker) noticeLoop(th *thread) {
	if th.loop.count >= endAt && t.order.Headless && !t.hasLooped {
		t.hasLooped = true
		t.session.Log(journal.Event{Kind: journal.KindLoop, Detail: th.loop.describe() + "; the session is ended"})
		t.Looped <- th.loop.describe()
	}
}
