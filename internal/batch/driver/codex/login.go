package codex

import (
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/batch/driver"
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

// renew has an app-server renew the login that is stored in home.
func renew(c driver.Conn, home string) error {
	// The server renews one that is due by itself, and must not be told to do so again.
	isEarly := time.Until(renewalTime(home)) > 0
	s := &appServer{Wire: driver.NewWire(c)}
	if err := s.greet(); err != nil {
		return err
	}
	if isEarly {
		_, err := s.call("account/read", `{"refreshToken":true}`)
		return err
	}
	_, err := s.call("getAuthStatus", `{"includeToken":false,"refreshToken":false}`)
	return err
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
