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
		GOPROXY=https://proxy.test/a@b,direct TZ=
		DRY_RUN=1 dry_run=True VERBOSE=off PORT=65535 RATE=0.25 RETRIES=-1 UNSET_ME= AWS_ENDPOINT_URL=http://localhost:4566
		AWS_ENDPOINT_URL_S3=https://minio.corp.test:9000 API=127.0.0.1:8080 BIND=::1 BIND=[::1]:80 BIND=0.0.0.0 SITE=http://app.localhost/v1?debug=1
		BROKERS=localhost:9092,localhost:9093 DATABASE_URL=postgres://app@localhost:5432/app_test DATABASE_URL=sqlite:///dev.db
		SOURCE=jdbc:postgresql://127.0.0.1/dev APP_ENV=staging ENV=test RACK_ENV=test PGHOST=db.staging.test PGDATABASE=app
		DJANGO_SETTINGS_MODULE=app.settings.test ASDF_NODEJS_VERSION=20.11.1 NODENV_VERSION=lts/iron DB_HOST=10.0.0.7 PULUMI_STACK=dev
		VALKEY_PORT=6379 KEYCLOAK_URL=http://localhost:8080 TOKENIZERS_PARALLELISM=false BYPASS_CACHE=1 DRY_RUN=t KUBE_CONTEXT=admin@prod
		DATABASE_URL=postgres://localhost/db?sslmode=disable OS_CLOUD=staging
		DATABASE_URL=postgres://db.test/app GIT_CONFIG_COUNT=1 LD_PRELOAD=/x BASH_ENV=/x S3_BUCKET=shop-staging HISTSIZE=50000`
	drop := `GITHUB_TOKEN=x AWS_SECRET_ACCESS_KEY=x AWS_ACCESS_KEY_ID=x LC_API_TOKEN=x XDG_ACTIVATION_TOKEN=x
		LC_GH_PAT=x SECRET_PATH=/x WEBHOOK_PATH=/x APP_HOME=hunter2 npm_config__authToken=x CARGO_REGISTRY_TOKEN=x
		DOCKER_AUTH_CONFIG=x PIP_INDEX_URL=https://u:p@i.test GOPROXY=https://a.test,https://token@b.test DOCKER_HOST=ssh://u:p@box
		ANTHROPIC_API_KEY=x OPENAI_API_KEY=x AGENTRUN_HOME=/x
		PIN=1234 CARD_PIN=1234 OTP=12345 DB_PASSWORD=1 API_KEY=true CODE=123456 ACCOUNT=123456789012 PGPASSWORD=x TOKEN_URL=http://localhost
		DATABASE_URL=postgres://app:pw@localhost/app REDIS_URL=redis://:pw@127.0.0.1 API=http://token@localhost API=me@localhost
		API=http://localhost?token=abc API=http://localhost/hook/9f86d081884c7d65 API=http://127.0.0.1@evil.test
		DEPLOY_ENV=ghp_a1B2c3D4e5F6g7H8i9J0 MAIL_HOST=smtp://u:p@mail.test DB_HOST=x;Password=y
		DB_HOST=admin:hunter2@db.test DB_ADDR=root:pw@tcp(db:3306)/app CACHE_ADDR=:hunter2@cache:6379 ORA_DATABASE=scott/tiger@prod
		DB=jdbc:sqlserver://localhost;pwd=x DB=mongodb://localhost:1/w@db.test FN_ENDPOINT=https://fn.test/a?code=abc
		DB=postgres://localhost/db?user=a&pwd=b REDIS_URL=redis://hunter2@localhost API=http://localhost/a?code=abc KEYCLOAK_PASSWORD=1`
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
	env := strings.Fields("PATH=x HOME=x TERM=x MY_KEY=x OTHER=123456 a/b=123456 OFF=1 AGENTRUN_GUARD=off")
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
		c.p.Needed = []string{"MY_*", "OFF"}
		c.p.Never = []string{"OF?"}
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
