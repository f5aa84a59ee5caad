package codex

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/codex"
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

// useKey has the server pay with the API key. The launch has told it to keep a key only in memory,
// but a policy can overrule that, and the key would then take the place of the user's stored login.
func (s *appServer) useKey() error {
	settings, err := s.call("config/read", `{}`)
	if err != nil {
		return err
	}
	policy, err := s.call("configRequirements/read", `null`)
	if err != nil {
		return err
	}
	if cmp.Or(policy.Result.Requirements.Store, settings.Result.Config.Store) != codex.InMemory {
		return errors.New("its policy would have it store " + codex.KeyVariable + "; unset that, and run `codex login --with-api-key`")
	}
	_, err = s.call("account/login/start", `{"type":"apiKey","apiKey":`+quote(s.Key)+`}`)
	return err
}

// askOverage has an app-server ask the service whether the login's subscription has reached its limit.
func askOverage(c driver.Conn) (*driver.Overage, error) {
	s := &appServer{Wire: driver.NewWire(c)}
	if err := s.greet(); err != nil {
		return nil, err
	}
	m, err := s.call("account/rateLimits/read", `null`)
	if err != nil && strings.Contains(err.Error(), "authentication required") {
		return nil, nil // what is stored is no subscription
	} else if err != nil {
		return nil, err
	}
	if until := m.Result.Limits.end(); !until.IsZero() {
		return &driver.Overage{Until: until}, nil
	}
	return nil, nil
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
