package codex

import (
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/configfile"
)

// renewalTime returns the time from which codex renews the login that is stored in home, or zero if there is none.
func renewalTime(home string) time.Time {
	const (
		beforeExpiry = 5 * time.Minute
		oldest       = 8 * 24 * time.Hour // for a token that does not say when it expires
	)
	var stored struct {
		Tokens struct {
			Access string `json:"access_token"`
		} `json:"tokens"`
		Renewed time.Time `json:"last_refresh"`
	}
	data, _ := configfile.Read(filepath.Join(home, "auth.json"), configfile.MaxSize)
	if err := json.Unmarshal(data, &stored); err != nil || stored.Tokens.Access == "" {
		return time.Time{}
	}
	if expiry := expiryOf(stored.Tokens.Access); expiry > 0 {
		return time.Unix(expiry, 0).Add(-beforeExpiry)
	}
	if stored.Renewed.IsZero() {
		return time.Time{}
	}
	return stored.Renewed.Add(oldest)
}

// expiryOf returns that of a JSON Web Token in Unix time, and 0 for any other token.
func expiryOf(token string) int64 {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded)
	var claims struct {
		Expiry int64 `json:"exp"`
	}
	_ = json.Unmarshal(payload, &claims)
	return claims.Expiry
}
