// Package secret has the parts of a secret that a session can use but never holds: the
// stand-in that the session gets, the command that prints the real value, and the
// certificate authority with which the proxy opens TLS. docs/secrets.md has the whole.
package secret

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

const (
	// MaxValue is the most bytes that a value may have.
	MaxValue = 16 << 10
	// MinDistinct is the length from which a value cannot be taken for other text.
	MinDistinct = 8
	// minFilling is the least that a stand-in has after its prefix, so that no header holds it by chance.
	minFilling = 16
)

// Secret is one variable with its real value.
type Secret struct {
	Name, Value, StandIn string
	// Hosts are patterns, as the user wrote them.
	Hosts []string
	// Source prints the value afresh; nil if the value came from the environment.
	Source *Source
	// IsModelKey says that it is the agent's API key, and that Hosts is the model's endpoint.
	IsModelKey bool
}

// Check says why a value cannot go in a header. The error leaves out the value.
func Check(value string) error {
	switch {
	case value == "":
		return errors.New("is empty")
	case len(value) > MaxValue:
		return fmt.Errorf("is longer than %d KiB", MaxValue>>10)
	case strings.ContainsFunc(value, unicode.IsControl):
		return errors.New("has more than one line, or a control character")
	}
	return nil
}

// tokenPrefix matches the public part of well-known tokens, which some tools check.
var tokenPrefix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(gh[pousr]_|github_pat_|gl(pat|dt|rt)-|npm_|hf_|pypi-|xox[abeprs]-|[sr]k_(live|test)_|sk-(ant-[a-z]{3,5}\d\d-|proj-|svcacct-|or-v1-)?|AIza)`)
})

// StandIn returns what a session gets in the place of a value. It has the value's well-known prefix and,
// unless that is very short, its length, and tells nothing else of it. It is the same in every session,
// because an agent asks the user about each API key that it has not seen.
func StandIn(name, value string) string {
	prefix := tokenPrefix().FindString(value)
	length := max(len(value)-len(prefix), minFilling)
	filling := fmt.Sprintf("%x", sha256.Sum256([]byte("agentrun stand-in for "+name)))
	return prefix + strings.Repeat(filling, length/len(filling)+1)[:length]
}

// Substitute puts value in the place of standIn in each header, also within Basic
// authentication, and reports whether there was any.
func Substitute(header http.Header, standIn, value string) (found bool) {
	for _, texts := range header {
		for i, text := range texts {
			scheme, encoded, _ := strings.Cut(text, " ")
			var login []byte
			if strings.EqualFold(scheme, "Basic") {
				login, _ = base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
			}
			switch {
			case strings.Contains(string(login), standIn):
				texts[i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(string(login), standIn, value)))
			case strings.Contains(text, standIn):
				texts[i] = strings.ReplaceAll(text, standIn, value)
			default:
				continue
			}
			found = true
		}
	}
	return found
}

// Disguise puts each secret's stand-in in the place of its value in text.
func Disguise(text string, secrets []Secret) string {
	var pairs []string
	for _, s := range secrets {
		if len(s.Value) >= MinDistinct {
			pairs = append(pairs, s.Value, s.StandIn)
		}
	}
	if pairs == nil {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
