package claude

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
)

// ClassOfError classifies an error of the API. problem is claude's name for it, and a status of 0 is not known.
func ClassOfError(problem string, status int, message string) fault.Class {
	// Without the field, the status is at the start of claude's own message.
	if rest, ok := strings.CutPrefix(message, "API Error: "); ok && status == 0 && len(rest) >= 3 {
		status, _ = strconv.Atoi(rest[:3])
	}
	if class := fault.ClassOfRefusal(status, message); class != "" {
		return class
	}
	switch {
	case status == 403 && !fault.Mentions(message, "/login", "authenticate", "permission", "not allowed", "access to", "token", "{"):
		return fault.Server // of a page of HTML claude gives only the title, and the service's own refusals say more
	case problem == "model_not_found" || fault.Mentions(message, "issue with the selected model"):
		return fault.ModelNotFound
	case slices.Contains([]string{"authentication_failed", "billing_error", "cloud_credential_error", "wif_credential_error"}, problem),
		fault.Mentions(message, "please run /login", "invalid api key", "credit balance is too low"):
		return fault.Auth
	case status < 500 && problem == "rate_limit":
		return fault.RateLimited
	case status == 0 && fault.Mentions(message, "(429)", "rate limit", "rate_limit", "hit your limit"):
		return fault.RateLimited
	case status == 0 && fault.Mentions(message, "empty or malformed response", "failed to parse json", "stream ended", "incomplete"):
		return fault.Truncated
	}
	return fault.ClassOfStatus(status, message)
}

// answerLine is a line of a transcript, as far as it tells of an error.
type answerLine struct {
	Type        string    `json:"type"`
	Time        time.Time `json:"timestamp"`
	IsSubagents bool      `json:"isSidechain"`
	IsError     bool      `json:"isApiErrorMessage"`
	Problem     string    `json:"error"`
	Status      int       `json:"apiErrorStatus"`
	Quota       struct {
		Status   string `json:"status"`
		ResetsAt int64  `json:"resetsAt"`
	} `json:"quotaLimits"`
	Message struct {
		Content []struct {
			Text string `json:"text"`
		} `json:"content"`
	} `json:"message"`
}

// LastError implements [agent.Agent].
func (Agent) LastError(lines [][]byte, since time.Time) fault.Failure {
	for _, text := range slices.Backward(lines) {
		var line answerLine
		_ = json.Unmarshal(text, &line) // a field of another type leaves the rest to be read
		if line.Type != "assistant" || line.IsSubagents {
			continue
		}
		if !line.IsError || line.Time.Before(since) {
			break
		}
		var f fault.Failure
		for _, part := range line.Message.Content {
			f.Message += part.Text
		}
		f.Class = ClassOfError(line.Problem, line.Status, f.Message)
		if line.Quota.Status == "rejected" && line.Quota.ResetsAt > 0 {
			f.Until = time.Unix(line.Quota.ResetsAt, 0)
		} else {
			f.Until = endOfLimit(f.Message, line.Time)
			f.Rounding = time.Minute
		}
		return f
	}
	return fault.Failure{}
}

// namedEnd matches the end of a usage limit, as in "resets 5pm (UTC)" and "resets Jan 3, 5:30pm (Europe/Paris)".
// Older claude records it only in those words. They have a date if the end is over a day away.
var namedEnd = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`resets (?:(\w{3} \d+)(?:, \d{4})?(?:,| at) )?(\d+)(:\d\d)?([ap]m) \(([\w/+-]+)\)`)
})

// endOfLimit returns the time by which the limit in a message is over, or zero if it names none.
func endOfLimit(message string, said time.Time) time.Time {
	match := namedEnd().FindStringSubmatch(message)
	if match == nil {
		return time.Time{}
	}
	zone, err := time.LoadLocation(match[5])
	if err != nil {
		return time.Time{}
	}
	said = said.In(zone)
	day := cmp.Or(match[1], said.Format("Jan 2"))
	clock := match[2] + cmp.Or(match[3], ":00") + match[4]
	end, err := time.ParseInLocation("2006 Jan 2 3:04pm", said.Format("2006 ")+day+" "+clock, zone)
	if err != nil {
		return time.Time{}
	}
	end = end.Add(time.Minute) // the seconds are cut off
	// A service may go on refusing for a while after the end that it names, which is then not the next day's.
	const lateness = 10 * time.Minute
	switch {
	case said.Sub(end) < lateness:
		return end
	case match[1] == "":
		return end.AddDate(0, 0, 1)
	}
	return end.AddDate(1, 0, 0)
}
