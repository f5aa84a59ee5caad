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

func TestAKeyInAToolsSettingIsWithheld(t *testing.T) {
	withKey := []string{
		"EDITOR=ghp_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8", "GOFLAGS=-ldflags=-X=main.apiKey=9f86d081884c7d659a2feaa0c55ad015",
		"CFLAGS=-O2 -DDB_PASSWORD=Tr0ub4dor&3", "NODE_OPTIONS=--require trace --token=q8Zr4LwXv72KpNd1",
	}
	without := []string{
		"EDITOR=code --wait", "GIT_SSH_COMMAND=ssh -o PasswordAuthentication=no -i /home/u/.ssh/id_ed25519", "GOFLAGS=-mod=mod -tags=auth",
		"NODE_OPTIONS=--tls-keylog=/tmp/keys.log",
	}
	for _, pair := range withKey {
		name, value, _ := strings.Cut(pair, "=")
		if isStandard(name, value) || !ChoosesTarget(name, value) {
			t.Errorf("%s must be replaced by a stand-in", pair)
		}
	}
	for _, pair := range without {
		if name, value, _ := strings.Cut(pair, "="); !isStandard(name, value) {
			t.Errorf("%s must pass", pair)
		}
	}
}
