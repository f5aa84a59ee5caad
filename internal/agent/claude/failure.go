package claude

import (
	"slices"
	"strconv"
	"strings"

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
