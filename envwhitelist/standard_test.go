package envwhitelist

import (
	"strings"
	"testing"
)

func TestSteers(t *testing.T) {
	steer := `JAVA_OPTS=-Dhttps.proxyHost=corp MAVEN_OPTS=x SOCKS_SERVER=corp:1080 VAULT_CACERT=ca.pem LD_PRELOAD=libfaketime.so
		BASH_ENV=/home/u/env REGISTRY_AUTH_FILE=/home/u/auth.json DRY_RUN=1 HTTPS_PROXY=http://u:p@corp`
	merelyOpen := `GH_TOKEN=ghp_a1B2c3D4e5F6g7H8i9J0 TLS_KEY_PASSWORD=hunter2 SSH_AUTH_SOCK=/run/agent DISPLAY=:0`
	for list, want := range map[string]bool{steer: true, merelyOpen: false} {
		for pair := range strings.FieldsSeq(list) {
			name, value, _ := strings.Cut(pair, "=")
			if Steers(name, value) != want {
				t.Errorf("Steers(%s) is not %v", pair, want)
			}
		}
	}
}
