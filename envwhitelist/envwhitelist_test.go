package envwhitelist_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/envwhitelist"
)

func ExampleFilter() {
	env := []string{"PATH=/bin", "GOPATH=/go", "GH_TOKEN=t", "NPM_TOKEN=t", "ANTHROPIC_API_KEY=k"}
	r := envwhitelist.Filter(env, envwhitelist.Policy{Needed: []string{"ANTHROPIC_*"}, Allow: []string{"GH_TOKEN"}})
	fmt.Println("kept:", r.Kept)
	fmt.Println("dropped:", r.Dropped)
	// Output:
	// kept: [ANTHROPIC_API_KEY GH_TOKEN GOPATH PATH]
	// dropped: [NPM_TOKEN]
}

func TestStandard(t *testing.T) {
	pass := `HOME=/h USER=u LANG=C LC_ALL=C TERM=x TMUX=/t https_proxy=http://u:p@proxy NO_PROXY=x SSL_CERT_FILE=/c EDITOR=vi
		DISPLAY=:0 XAUTHORITY=/x XDG_RUNTIME_DIR=/r VSCODE_GIT_ASKPASS_MAIN=/a SSH_AUTH_SOCK=/s GIT_AUTHOR_NAME=a GOPATH=/g
		DOCKER_HOST=ssh://me@box KUBECONFIG=/k AWS_PROFILE=p IS_SANDBOX=1 JAVA_HOME=/j PYENV_ROOT=/p NVM_DIR=/n
		GOPROXY=https://proxy.test/a@b,direct TZ=`
	drop := `GITHUB_TOKEN=x AWS_SECRET_ACCESS_KEY=x AWS_ACCESS_KEY_ID=x DATABASE_URL=x CANARY=x LC_API_TOKEN=x XDG_ACTIVATION_TOKEN=x
		LC_GH_PAT=x SECRET_PATH=/x WEBHOOK_PATH=/x APP_HOME=hunter2 GIT_CONFIG_VALUE_0=x npm_config__authToken=x CARGO_REGISTRY_TOKEN=x
		DOCKER_AUTH_CONFIG=x PIP_INDEX_URL=https://u:p@i.test GOPROXY=https://a.test,https://token@b.test DOCKER_HOST=ssh://u:p@box
		LD_PRELOAD=/x BASH_ENV=/x BASH_FUNC_f%%=x ANTHROPIC_API_KEY=x OPENAI_API_KEY=x AGENTRUN_HOME=/x path=/bin`
	for list, want := range map[string]int{pass: 1, drop: 0} {
		for _, pair := range strings.Fields(list) {
			if r := envwhitelist.Filter([]string{pair}, envwhitelist.Policy{}); len(r.Env) != want {
				t.Errorf("%s: kept %v, dropped %v", pair, r.Kept, r.Dropped)
			}
		}
	}
}

func TestPrecedence(t *testing.T) {
	type policy = envwhitelist.Policy
	env := strings.Fields("PATH=1 HOME=1 TERM=1 MY_KEY=1 OTHER=1 a/b=1 OFF=1 AGENTRUN_GUARD=off")
	for _, c := range []struct {
		p    policy
		want string
	}{
		{policy{}, "HOME MY_KEY PATH TERM"},
		{policy{Mode: envwhitelist.Strict}, "HOME PATH"},
		{policy{Mode: "typo"}, "HOME PATH"},
		{policy{Mode: envwhitelist.Strict, Allow: []string{"O*"}}, "HOME OTHER PATH"},
		{policy{Mode: envwhitelist.Inherit}, "HOME MY_KEY OTHER PATH TERM a/b"},
		{policy{Mode: envwhitelist.Inherit, Deny: []string{"*"}}, ""},
		{policy{Allow: []string{"*", "OFF", "AGENTRUN_GUARD"}, Deny: []string{"[HP]*", "MY_KEY"}}, "OTHER TERM a/b"},
		{policy{Allow: []string{"O[T"}, Deny: []string{"MY[_"}}, "HOME PATH TERM"},
	} {
		c.p.Needed, c.p.Never = []string{"MY_*", "OFF"}, []string{"OF?"}
		r := envwhitelist.Filter(env, c.p)
		if got := strings.Join(r.Kept, " "); got != c.want || len(r.Kept)+len(r.Dropped) != len(env) || r.Env == nil {
			t.Errorf("%+v: got %+v, want %s", c.p, r, c.want)
		}
	}
}

func TestOddEntries(t *testing.T) {
	r := envwhitelist.Filter([]string{"TERM=a", "secret", "=x", "PATH=a=b\n", "TERM=b"}, envwhitelist.Policy{})
	if !slices.Equal(r.Env, []string{"PATH=a=b\n", "TERM=b"}) || len(r.Dropped) != 0 {
		t.Errorf("got %q", r)
	}
}

func TestValidate(t *testing.T) {
	if err := (envwhitelist.Policy{Allow: []string{"A", "B_*", "[a-z]?"}}).Validate(); err != nil {
		t.Error(err)
	}
	err := envwhitelist.Policy{Mode: "loose", Allow: []string{"", "A=hunter2", "$B"}, Deny: []string{"C,D", "E*["}}.Validate()
	if err == nil || strings.Count(err.Error(), "\n") != 5 || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("want six errors and no value, got: %v", err)
	}
}

func FuzzFilter(f *testing.F) {
	f.Add("A=b://c@d", "A*")
	f.Fuzz(func(t *testing.T, pair, pattern string) {
		list := []string{pattern}
		if r := envwhitelist.Filter([]string{pair}, envwhitelist.Policy{Mode: envwhitelist.Strict, Allow: list, Deny: list}); len(r.Kept) > 0 && r.Kept[0] != "PATH" && r.Kept[0] != "HOME" {
			t.Errorf("Allow beat Deny for %q", r.Kept)
		}
		if r := envwhitelist.Filter([]string{pair}, envwhitelist.Policy{}); len(r.Env) > 0 && r.Env[0] != pair {
			t.Errorf("changed to %q", r.Env)
		}
	})
}
