package codex

import (
	"strconv"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
)

// failureOf classifies an error of codex. info is its type, which exec and
// older versions often leave out, so the wording counts as well.
func failureOf(message, info string) *driver.Failure {
	status := 0
	for _, lead := range []string{`"httpStatusCode":`, "unexpected status ", "last status: "} {
		if _, rest, ok := strings.Cut(info+message, lead); ok && status == 0 && len(rest) >= 3 {
			status, _ = strconv.Atoi(rest[:3])
		}
	}
	f := &driver.Failure{Message: message}
	if _, rest, ok := strings.Cut(message, "try again in "); ok {
		word, _, _ := strings.Cut(rest, " ")
		f.Wait, _ = time.ParseDuration(strings.TrimRight(word, `.,"}`))
	}
	switch all := info + " " + message; {
	// The first two come as usageLimitExceeded, but no wait ends them.
	case driver.Mentions(all, "out of credits", "spend cap", "SpendLimitExceeded"):
		f.Class = driver.Auth
	case driver.Mentions(all, "modelNotFound", "model_not_found"):
		f.Class = driver.ModelNotFound
	case status != 0:
		f.Class = driver.ClassOfStatus(status, message)
	case driver.Mentions(all, "quota exceeded", "unauthorized", "missing environment variable", "sign in again"),
		driver.Mentions(all, "upgrade to plus") && !driver.Mentions(all, "usage limit"): // the free plan's limit advertises too
		f.Class = driver.Auth
	case driver.Mentions(all, "usageLimitExceeded", "usage limit", "rateLimitExceeded", "rate limit"):
		f.Class = driver.RateLimited
	case driver.Mentions(all, "content_filter", "cyberPolicy", "invalid_prompt", "usage polic"):
		f.Class = driver.Refused
	case driver.Mentions(all, "contextWindowExceeded", "exceeds the maximum length"):
		f.Class = driver.TooLong
	case driver.Mentions(all, "incomplete response", "stream closed before"):
		f.Class = driver.Truncated
	case driver.Mentions(all, "badRequest") || strings.HasPrefix(message, "{"): // codex passes on the body of a 400
		f.Class = driver.ClassOfStatus(400, message)
	default:
		f.Class = driver.ClassOfStatus(0, message)
	}
	return f
}

// retryIsUseless reports whether to stop codex from retrying by itself, which under
// a built-in provider no setting does. Its retries after faults of the
// connection are left alone, since they lead to its fallback from WebSocket.
func retryIsUseless(f *driver.Failure) bool {
	if f.Class == driver.Auth && !driver.Mentions(f.Message, "403") {
		return true
	}
	return f.Class == driver.Refused || f.Class == driver.ModelNotFound || driver.Mentions(f.Message, "incomplete response")
}
