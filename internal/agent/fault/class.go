// Package fault tells what an agent's error means: above all, whether it is a limit that a
// wait will end, and when. Sessions and batches both go by it.
package fault

import "strings"

// Class is a kind of failure to get a usable answer. A batch's rows store it.
type Class string

// The classes that an error of a model's service can have.
const (
	Truncated     Class = "truncated"
	Refused       Class = "refused"
	TooLong       Class = "too_long"
	BadInput      Class = "bad_input"
	Timeout       Class = "timeout"
	RateLimited   Class = "rate_limited"
	Auth          Class = "auth"
	ModelNotFound Class = "model_not_found"
	Server        Class = "server"
)

// ClassOfRefusal returns the class of an error whose words say more than its status, or "". Most
// of these come with the status of a rate limit, and no wait ends them. A status of 0 is not known.
func ClassOfRefusal(status int, message string) Class {
	says := func(phrases ...string) bool { return Mentions(message, phrases...) }
	switch {
	case status >= 500:
		return ""
	case status == 403 && says("<html", "<!doctype html", "blocked by cloudflare"):
		return Server // a proxy or a firewall has answered, and has not looked at the credential
	case says("model_not_found", "model is not supported when using"):
		return ModelNotFound
	case says("insufficient_quota", "out of credits", "spend cap", "spend_limit", "spend limit", "API usage limits"),
		says("organization has been disabled", "disabled organization", "organization has been suspended", "account_deactivated"):
		return Auth
	case says("request too large", "required for long context"):
		return TooLong
	}
	return ""
}

// ClassOfStatus classifies an HTTP status and the error text that came with it.
func ClassOfStatus(status int, message string) Class {
	// The words of a server's own fault say nothing about the request.
	says := func(phrases ...string) bool { return status < 500 && Mentions(message, phrases...) }
	lasting := ClassOfRefusal(status, message)
	switch {
	case lasting != "":
		return lasting
	case status == 404 && says("model"):
		return ModelNotFound
	case status == 429, says("usage limit"):
		return RateLimited
	case status == 401 || status == 402 || status == 403:
		return Auth
	case status == 413, says("prompt is too long", "context_length_exceeded", "context window",
		"context length", "context limit", "input_too_large"):
		return TooLong
	case status == 408 || (status == 0 && Mentions(message, "timed out", "idle timeout")):
		return Timeout
	case status == 400 || status == 422:
		return BadInput
	}
	return Server
}

// Mentions reports whether message has any of the phrases, in any case.
func Mentions(message string, phrases ...string) bool {
	message = strings.ToLower(message)
	for _, phrase := range phrases {
		if strings.Contains(message, strings.ToLower(phrase)) {
			return true
		}
	}
	return false
}
