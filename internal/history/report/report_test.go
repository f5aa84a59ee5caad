package report

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

func TestCountsOutlastTheJournalsFiles(t *testing.T) {
	const commands, late = 2300, 7
	dir := state.Dir(t.TempDir())
	w := journal.Open(dir, "long", "/w")
	write := func(e journal.Event) {
		if err := w.Write(e); err != nil {
			t.Fatal(err)
		}
	}
	write(journal.Event{Kind: journal.KindCommand, Command: "kill 1", Verdict: "deny", Class: "broad"})
	write(journal.Event{Kind: journal.KindNetRefused, Host: "example.com"})
	command := strings.Repeat("\x01", 700) // each takes six bytes in a file
	for n := range commands {
		write(journal.Event{Kind: journal.KindCommand, Call: fmt.Sprint(n), Command: command, Verdict: "allow"})
		write(journal.Event{}.OfSecretUse("TOKEN", "example.org", "GET", 2))
		if n >= late && n%2 == 0 { // so some outcomes are in the file after their command's
			write(journal.Event{Kind: journal.KindOutcome, Call: fmt.Sprint(n - late), Command: command, Outcome: "failed"})
		}
	}
	r, err := Make(t.Context(), history.Chosen{Summary: history.Summary{Session: "long"}, At: history.Place{State: dir}})
	if err != nil || len(r.Commands)+r.unlisted != commands+1 || r.unlisted == 0 {
		t.Fatalf("%d commands are listed, and %d are not: %v", len(r.Commands), r.unlisted, err)
	}
	const failed = (commands - late) / 2
	if want := (map[agent.Outcome]int{agent.Ran: commands - failed, agent.Failed: failed, agent.Blocked: 1, agent.Unknown: 0}); !maps.Equal(r.Counts, want) {
		t.Errorf("the counts are %v, not %v", r.Counts, want)
	}
	if len(r.Refused) != 2 || r.Secrets[0].Count != 2*commands {
		t.Errorf("refused: %v; secrets: %v", r.Refused, r.Secrets)
	}
}
