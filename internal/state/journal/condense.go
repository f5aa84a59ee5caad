package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/stream"
)

// Fate returns what became of a command, as far as its event says: "ran", "failed", "blocked" or "unknown".
func (e Event) Fate() string {
	if e.WasDenied() {
		return "blocked"
	}
	return cmp.Or(e.Outcome, ran)
}

const ran = "ran"

// isNotable reports whether a command is needed long after: one that agentrun has denied
// is in the report, and a push keeps an undo from taking back its commits.
func (e Event) isNotable() bool {
	return e.WasDenied() || (strings.Contains(e.Command, "git") && strings.Contains(e.Command, "push"))
}

// condense adds to a session's condensed file what must outlast one of its files that is about to
// go. Ordinary commands and the uses of secrets are counted, and the other events stay while there is room.
func condense(from, to string, room int64) error {
	c := cursor{path: from}
	if err := c.open(); c.file == nil {
		return err
	}
	defer c.close()
	c.findOutcomes()
	f, size, err := openRegular(to, os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return err
	}
	var lines bytes.Buffer
	keep := func(e Event) {
		line, _ := stream.JSON(e)
		lines.Write(append(line, '\n'))
	}
	commands := map[string]int{}
	uses := map[[3]string]int{}
	for c.advance() {
		e := c.next
		hasRoom := size+int64(lines.Len()) < room
		isCommand := e.Kind == KindCommand && e.Command != ""
		switch {
		case isCommand && (!hasRoom || !e.isNotable()):
			commands[e.Fate()]++
		case e.Kind == KindSecretUsed:
			uses[[3]string{e.Secret, e.Host, e.Method}] += e.Count
		case hasRoom || (e.Kind == KindOutcome && e.Command != ""): // which corrects an earlier count
			keep(e)
		}
	}
	sum := Event{V: version, Time: c.next.Time, Session: c.next.Session, Workspace: c.next.Workspace}
	for _, fate := range slices.Sorted(maps.Keys(commands)) {
		e := sum
		e.Kind = KindCommands
		e.Outcome = fate
		e.Count = commands[fate]
		e.Detail = fmt.Sprint(e.Count, " earlier commands, which are no longer listed")
		keep(e)
	}
	for use, count := range uses {
		keep(sum.OfSecretUse(use[0], use[1], use[2], count))
	}
	_, err = f.Write(lines.Bytes())
	return errors.Join(err, f.Close())
}

// OfSecretUse returns the event as one that counts the requests with one method that took a secret to a host.
func (e Event) OfSecretUse(secret, host, method string, count int) Event {
	e.Kind = KindSecretUsed
	e.Secret = secret
	e.Host = host
	e.Method = method
	e.Count = count
	e.Detail = fmt.Sprintf("%s in %d × %s to %s", secret, count, method, host)
	return e
}
