package codex

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
)

// FailureOf classifies an error of codex. info is its type, which exec and
// older versions often leave out, so the wording counts as well.
func FailureOf(message, info string) *fault.Failure {
	status := 0
	for _, lead := range []string{`"httpStatusCode":`, "unexpected status ", "last status: "} {
		if _, rest, ok := strings.Cut(info+message, lead); ok && status == 0 && len(rest) >= 3 {
			status, _ = strconv.Atoi(rest[:3])
		}
	}
	f := &fault.Failure{Message: message}
	if _, rest, ok := strings.Cut(message, "try again in "); ok {
		word, _, _ := strings.Cut(rest, " ")
		f.Wait, _ = time.ParseDuration(strings.TrimRight(word, `.,"}`))
	}
	f.Until = endOfLimit(message, time.Now())
	f.Rounding = time.Minute
	// Another process has renewed the login, and a new one reads the result.
	f.Stale = fault.Mentions(message, "refresh token was already used")
	lasting := fault.ClassOfRefusal(status, message)
	switch all := info + " " + message; {
	case lasting != "":
		f.Class = lasting
	case fault.Mentions(all, "SpendLimitExceeded"):
		f.Class = fault.Auth
	case fault.Mentions(all, "modelNotFound"):
		f.Class = fault.ModelNotFound
	case status != 0:
		f.Class = fault.ClassOfStatus(status, message)
	case fault.Mentions(all, "quota exceeded", "unauthorized", "missing environment variable", "sign in again"),
		fault.Mentions(all, "upgrade to plus") && !fault.Mentions(all, "usage limit"): // the free plan's limit advertises too
		f.Class = fault.Auth
	case fault.Mentions(all, "usageLimitExceeded", "usage limit", "rateLimitExceeded", "rate limit"):
		f.Class = fault.RateLimited
	case fault.Mentions(all, "content_filter", "cyberPolicy", "invalid_prompt", "usage polic"):
		f.Class = fault.Refused
	case fault.Mentions(all, "contextWindowExceeded", "exceeds the maximum length"):
		f.Class = fault.TooLong
	case fault.Mentions(all, "incomplete response", "stream closed before"):
		f.Class = fault.Truncated
	case fault.Mentions(all, "badRequest") || strings.HasPrefix(message, "{"): // codex passes on the body of a 400
		f.Class = fault.ClassOfStatus(400, message)
	default:
		f.Class = fault.ClassOfStatus(0, message)
	}
	return f
}

// namedEnd matches the end of a usage limit, in local time. It has a date unless that is today's.
var namedEnd = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)`)
})

// endOfLimit returns the time by which the limit in a message is over, or zero if it names none.
func endOfLimit(message string, now time.Time) time.Time {
	match := namedEnd().FindStringSubmatch(message)
	if match == nil {
		return time.Time{}
	}
	day := now.Format("Jan 2 2006")
	if match[1] != "" {
		day = match[1] + " " + match[2]
	}
	end, err := time.ParseInLocation("Jan 2 2006 3:04 PM", day+" "+match[3], now.Location())
	if err != nil {
		return time.Time{}
	}
	return end.Add(time.Minute) // the seconds are cut off
}

// eventLine is a line of a transcript, as far as it tells of a turn's end or of the account's limits.
type eventLine struct {
	Time    time.Time `json:"timestamp"`
	Payload struct {
		Type  string `json:"type"`
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
		Limits struct{ Primary, Secondary limitWindow } `json:"rate_limits"`
	} `json:"payload"`
}

type limitWindow struct {
	UsedPercent float64 `json:"used_percent"`
	ResetsAt    int64   `json:"resets_at"`
}

// LastError implements [agent.Agent].
func (Agent) LastError(lines [][]byte, since time.Time) (f fault.Failure) {
	for _, text := range slices.Backward(lines) {
		var line eventLine
		_ = json.Unmarshal(text, &line) // a field of another type leaves the rest to be read
		switch event := line.Payload; {
		case line.Time.IsZero():
		case line.Time.Before(since):
			return f
		case event.Type == "task_complete":
			if f.Class != "" || event.Error.Message == "" {
				return f
			}
			f = *FailureOf(event.Error.Message, "")
		case event.Type == "token_count":
			// The message has the end only to the minute, and in the time zone that codex takes for the user's.
			if end := latestReset(event.Limits.Primary, event.Limits.Secondary); f.Class != "" && end.After(line.Time) {
				f.Until = end
				f.Rounding = 0
			}
			return f
		}
	}
	return f
}

// latestReset returns when the last of the windows that are used up begins anew.
func latestReset(windows ...limitWindow) time.Time {
	var latest int64
	for _, w := range windows {
		if w.UsedPercent >= 100 {
			latest = max(latest, w.ResetsAt)
		}
	}
	return time.Unix(latest, 0)
}
