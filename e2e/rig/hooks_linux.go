package rig

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/verify"
)

// AddHook adds a hook of the user's. Its script finds the call in $call.
func (b *Bed) AddHook(name, script string, keys ...string) {
	path := b.Script("~/hooks/"+name, "call=$(cat)\n"+script)
	b.Append(OwnConfig, fmt.Sprintf("[[hook]]\nname = %q\ncommand = [%q]\n%s\n", name, path, strings.Join(keys, "\n")))
}

// NoObjection is a hook's script that allows the call, and Unhurried a hook's key that gives it time on a busy machine.
const (
	NoObjection = `echo '{"decision":"allow"}'`
	Unhurried   = `timeout = "60s"`
)

// NativeHooks is the "hooks" key of either agent's JSON, with one PreToolUse hook.
func NativeHooks(command string) string {
	return fmt.Sprintf(`"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":%q}]}]}`, command)
}

// DeclareCheck returns the configuration of one of a project's checks.
func DeclareCheck(name, command string) string {
	return fmt.Sprintf("[[ci]]\nname = %q\ncommand = %q\n", name, command)
}

// WantVerified runs agentrun with args, which ask for JSON, and returns the reason.
func (s *Scene) WantVerified(code int, verdict, trust string, args ...string) string {
	s.T.Helper()
	r := s.Agentrun(args...)
	got := Decode[verify.Result](s.T, r.Stdout)
	if r.Code != code || string(got.Verdict) != verdict || string(got.Trust) != trust {
		s.T.Errorf("%q: want %d, %s and %s, got %v", args, code, verdict, trust, r)
	}
	if markers := s.Markers(); len(markers) > 0 {
		s.T.Errorf("verify left %+v", markers)
	}
	return got.Reason
}

// CodexHookFlags gives codex a trusted PreToolUse hook of the user's.
func (s *Scene) CodexHookFlags(command string) []string {
	hash := sha256.Sum256(fmt.Appendf(nil, `{"event_name":"pre_tool_use","hooks":[{"async":false,"command":%q,"timeout":60,"type":"command"}]}`, command))
	return []string{
		"-c", fmt.Sprintf(`hooks.PreToolUse=[{hooks=[{type="command",command=%q,timeout=60}]}]`, command),
		"-c", fmt.Sprintf(`hooks.state={"/<session-flags>/config.toml:pre_tool_use:0:0"={trusted_hash="sha256:%x"}}`, hash),
	}
}
