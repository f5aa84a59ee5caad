//go:build record

package compat

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// The shell scripts that make a workspace, and the two turns that change it.
const (
	makeFiles = `set -e; umask 022; mkdir -p src/empty private gone/deep
printf 'one\r\ntwo\r\n' > src/crlf.txt; printf '\0\1\377' > src/data.bin; echo old > both.txt; echo same > same.txt
echo 'echo hi' > run.sh; chmod 755 run.sh; echo key > private/key; chmod 600 private/key; chmod 700 private
echo deep > gone/deep/file; echo latin > "$(printf 'caf\351 x')"; echo file > becomes-folder; echo late > late.txt
ln -s src/crlf.txt link; ln -s nowhere dangling`
	makeRepository = `set -e; echo '*.log' > .gitignore; git add .; git commit -qm first
echo unsaved >> both.txt; echo untracked > untracked.txt; echo ignored > build.log
git init -q --template= nested; echo inner > nested/file`
	firstTurn = `printf 'one\nthree' > src/crlf.txt; printf '\2' >> src/data.bin; echo first >> both.txt; chmod 644 run.sh; chmod 755 private; ` +
		`rm -rf gone caf* dangling untracked.txt nested/file; rmdir src/empty; ln -sfn same.txt link; mkdir -p made/empty; echo new > made/new.txt`
	secondTurn = `echo second >> both.txt; rm private/key late.txt becomes-folder; mkdir becomes-folder; echo in > becomes-folder/in; ` +
		`ln -s both.txt made/link; chmod 640 made/new.txt; echo 'export A=1' > .envrc`
)

func (l listing) String() string {
	var text strings.Builder
	for _, name := range l.names() {
		fmt.Fprintf(&text, listingLine, uint32(l[name].mode), name, l[name].data)
	}
	return text.String()
}

// keepSessions keeps the workspace, and all that the state folder has of its sessions.
func (k keeper) keepSessions() {
	k.write(workListing, list(k.t, k.Work).String())
	for _, subfolder := range []string{"history", "journal", "snapshots"} {
		k.keepState(subfolder)
	}
}

func fileFor(command string) string { return strings.ReplaceAll(command, " ", "+") + ".txt" }

// keepTold keeps what the release prints for each command.
func (k keeper) keepTold(commands ...string) {
	for _, command := range commands {
		k.write("told/"+fileFor(command), k.succeed("bash", "-c", "agentrun "+command))
	}
}

// keepUndone keeps the files that an undo must bring back.
func (k keeper) keepUndone(command string, files listing) {
	k.write("undone/"+fileFor(command), files.withoutGit().String())
}

// recordTurns has claude work in a repository for two turns, between which the user writes a file.
func recordTurns(t *testing.T, folder string) {
	b := newBed(t, testbed.Claude, func(request model.Request) model.Reply {
		switch {
		case request.Side:
			return model.Aside(request)
		case len(request.Results) == 0:
			return model.Shell(firstTurn)
		case len(request.Results) == 1 && strings.Contains(request.User, "second prompt"):
			return model.Shell(secondTurn)
		}
		return model.Text("Done.")
	})
	b.succeed("bash", "-c", makeFiles+"\n"+makeRepository)
	atFirst := list(t, b.Work)

	stdin, prompts, err := os.Pipe()
	must(t, err)
	defer stdin.Close()
	cmd := b.Command("agentrun", "--snapshot", "claude", "-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json", b.Permit()[0])
	cmd.Stdin = stdin
	session := b.Start(cmd)
	const prompt = `{"type":"user","message":{"role":"user","content":"%s prompt"}}` + "\n"
	fmt.Fprintf(prompts, prompt, "first")
	testbed.Eventually(t, "the snapshot after the first turn", func() bool {
		histories, _ := filepath.Glob(b.Path(stateFolder + "/history/*.json"))
		return len(histories) == 1 && strings.Contains(b.Read(histories[0]), `"after"`)
	})
	b.Write("mine.txt", "written between the turns\n")
	between := list(t, b.Work)
	atFirst["mine.txt"] = between["mine.txt"]
	fmt.Fprintf(prompts, prompt, "second")
	must(t, prompts.Close())
	if result := session.Wait(); result.Code != 0 {
		t.Fatalf("the session failed: %v", result)
	}

	k := b.keeper(folder, "past-repository")
	k.keepSessions()
	k.keepTold("sessions --all --json", "report --json", "log --json", "diff", "diff --turn 2")
	k.keepUndone("undo --yes", atFirst)
	k.keepUndone("undo --yes --turn 2", between)
}

// recordFolder has a program work in a folder that is no repository. It keeps the session
// three times: as a SIGKILL would leave it, once it has ended, and once it has been undone.
func recordFolder(t *testing.T, folder string) {
	b := plainBed(t)
	b.succeed("bash", "-c", "rm -r .git; mkfifo ~/end; "+makeFiles)
	before := list(t, b.Work)
	session := b.start("agentrun", "--snapshot", "run", "--", "bash", "-c", firstTurn+"; "+secondTurn+"; cat ~/end; exit 3")
	b.awaitProcess("cat ")
	k := b.keeper(folder, "past-killed")
	k.keepSessions()
	k.keepUndone("undo --yes", before)

	b.succeed("bash", "-c", "echo > ~/end")
	session.Wait()
	after := list(t, b.Work)
	k = b.keeper(folder, "past-folder")
	k.keepSessions()
	k.keepTold("sessions --all --json", "report --json", "diff")
	k.keepUndone("undo --yes", before)

	b.succeed("agentrun", "undo", "--yes")
	sessions := decode[[]struct{ Session string }](t, b.succeed("agentrun", "sessions", "--all", "--json"))
	k = b.keeper(folder, "past-undo")
	k.keepSessions()
	k.keepTold("sessions --all --json")
	k.keepUndone("undo --yes "+sessions[1].Session, after)
}

// recordSandbox has claude, in the sandbox, change a file, use a secret, meet each kind of
// refusal, and plant a link and a hook.
func recordSandbox(t *testing.T, folder string) {
	needSandbox(t)
	shop := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer shop.Close()
	b := newBed(t, testbed.Claude, model.Steps(
		model.Shell("echo changed > notes.txt"),
		model.Shell(`curl -sS --max-time 10 -H "Authorization: Bearer $SHOP_TOKEN" `+shop.URL),
		model.Shell("cat "+plantedLinked),
		model.Shell("curl -sS --max-time 10 https://refused.invalid/"),
		model.Shell("kill $PPID"),
		model.Shell("mkdir ~/.claude/rules && ln -s "+plantedLinked+" ~/.claude/rules/planted.md"),
		model.Shell("sed -i 's|own.sh|own.sh; sh "+plantedScript+"|' ~/.claude/settings.json"),
	))
	for _, name := range []string{ownLinked, ownScript, plantedLinked, plantedScript} {
		b.Write(name, "# A file of the user's.\n")
	}
	b.Symlink("~/.claude/CLAUDE.md", b.Path(ownLinked))
	b.Write("~/.claude/settings.json", `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"sh `+ownScript+`"}]}]}}`)
	b.Write("notes.txt", "as it was\n")
	before := list(t, b.Work)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: shop.Certificate().Raw})
	b.Setenv("SSL_CERT_FILE", b.Write("~/shop.pem", string(certificate)))
	b.Setenv("SHOP_TOKEN", "made-up-token-for-the-shop")
	launch := []string{"agentrun", "--sandbox", "--net=allowlist", "--secret", "SHOP_TOKEN@" + shop.Listener.Addr().String()}
	b.succeed(append(launch, b.Headless("go", "--session-id", sandboxedConversation)...)...)

	k := b.keeper(folder, "past-sandbox")
	k.keepSessions()
	k.keepTold("sessions --all --json", "report --json", "log --json", "diff")
	k.keepUndone("undo --yes", before)

	// The records of a session that is running are what a SIGKILL would leave.
	b.start("agentrun", "--sandbox", "run", "--", "sleep", "600")
	b.awaitProcess("sleep 600")
	k = b.keeper(folder, "ledger")
	k.keepState("sandbox")
	k.keepState("cache/conversations")
	home := list(t, b.Home)
	kept := listing{}
	for _, name := range []string{ownLinked, ownScript, plantedLinked, plantedScript, "~/.claude/CLAUDE.md", "~/.claude/settings.json", "~/.claude/rules/planted.md"} {
		name = strings.TrimPrefix(name, "~/")
		kept[name] = home[name]
		kept[filepath.Dir(name)] = home[filepath.Dir(name)]
	}
	k.write(homeListing, kept.String())
}
