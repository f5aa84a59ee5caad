package agent

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
)

func TestExpansionIsClaudes(t *testing.T) {
	s := Server{Command: "${SET} ${UNSET} ${UNSET:-d} ${EMPTY:-d}. $SET ${open"}.Expanded([]string{"SET=v", "EMPTY="})
	if want := "v ${UNSET} d . $SET ${open"; s.Command != want {
		t.Errorf("got %q, want %q", s.Command, want)
	}
	// A reference goes into a list of globs.
	var glob Server
	glob.fill(configfile.Object{"command": json.RawMessage(`"${*} ${A_?} ${REAL}"`)}, testDialect)
	if !slices.Equal(glob.Refs, []string{"REAL"}) {
		t.Errorf("refers to %q", glob.Refs)
	}
}

func TestVariablesThatAServerInherits(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "vars"), []byte("# comment\r\nFROM_FILE\r\nSET=1\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]string{
		"docker run -i --rm -e A --env B --env=C -eD image": "A B C D",
		"podman run -ie A -e SET=1 --name x image -e OWN":   "A",
		"/usr/bin/docker --context c compose run -e A app":  "A",
		"docker run --env-file vars image":                  "FROM_FILE",
		"docker run -e GIVEN image":                         "",
		"node server.js -e A":                               "",
	} {
		argv := strings.Fields(command)
		server := Server{Command: argv[0], Args: argv[1:], Env: map[string]string{"GIVEN": "x"}}
		server.ReferToInherited(Site{Dir: dir}, testDialect)
		if got := strings.Join(server.Refs, " "); got != want {
			t.Errorf("%s refers to %q, want %q", command, got, want)
		}
	}
}

func TestVariablesThatACommandTakes(t *testing.T) {
	home := disk.Physical(t.TempDir())
	site := Site{Dir: home + "/work", Getenv: func(string) string { return home }}
	script := "#!/usr/bin/env bash\nOWN=1 URL=${URL:-x}\nexec docker run -e PASSED image $OWN $TOKEN $1 $lower\n"
	for _, name := range []string{"wrapper", "work/planted"} {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(script), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	for command, want := range map[string]string{
		`curl -H "x: ${A}" $B`:                        "A B",
		`timeout 5 sh -c 'notify $A'`:                 "A",
		`notify ${user_config.url} $A $B`:             "A B",
		`sh -c 'docker run --label "a b" -e A image'`: "A",
		"~/wrapper":      "URL PASSED TOKEN",
		"bash ~/wrapper": "URL PASSED TOKEN",
		"~/work/planted": "",
	} {
		if got := strings.Join(site.CommandVariables(command), " "); got != want {
			t.Errorf("%s takes %q, want %q", command, got, want)
		}
	}
}

var testDialect = Dialect{PluginPrefix: "PLUGIN_"}
