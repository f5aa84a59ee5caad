package model

import (
	"net/http"
	"strconv"
	"time"
)

// UsageLimit refuses a request as both providers do when a subscription is used up. claude reads the end only with a login.
func UsageLimit(ends time.Time) Reply {
	at := strconv.FormatInt(ends.Unix(), 10)
	return Reply{
		Status: http.StatusTooManyRequests,
		Body:   `{"error":{"type":"usage_limit_reached","message":"limit","resets_at":` + at + `}}`,
		Header: http.Header{
			"Anthropic-Ratelimit-Unified-Status": {"rejected"}, "Anthropic-Ratelimit-Unified-Reset": {at},
			"Anthropic-Ratelimit-Unified-Representative-Claim": {"five_hour"}, "X-Codex-Primary-Used-Percent": {"100"}, "X-Codex-Primary-Reset-At": {at},
		},
	}
}
