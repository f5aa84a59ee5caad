//go:build record

package compat

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func recordOutputs(t *testing.T, folder string) {
	for name, play := range scenarios {
		t.Run(name, func(t *testing.T) {
			seen := outcomes{}
			play(t, seen)
			var text strings.Builder
			encoder := json.NewEncoder(&text)
			encoder.SetEscapeHTML(false)
			encoder.SetIndent("", "  ")
			must(t, encoder.Encode(seen))
			writeFile(t, filepath.Join(folder, "outputs", name+".json"), text.String())
		})
	}
}

// blank is the reverse of fill.
func (p places) blank(text string) string {
	for placeholder, value := range p {
		text = strings.ReplaceAll(text, value, placeholder)
	}
	return text
}

// keeper copies a bed's files into a folder of a recording, for restore.
type keeper struct {
	*bed
	folder string
	places places
}

func (b *bed) keeper(recording, name string) keeper {
	return keeper{b, filepath.Join(recording, "stored", name), b.places()}
}

func (k keeper) write(name, text string) {
	writeFile(k.t, filepath.Join(k.folder, k.places.blank(name)), k.places.blank(text))
}

// keepState keeps a subfolder of the state folder.
func (k keeper) keepState(subfolder string) {
	for name, text := range readTree(k.t, k.Path(stateFolder+"/"+subfolder)) {
		k.write(filepath.Join("state", subfolder, name), text)
	}
}

// keepWork keeps files and folders of the workspace.
func (k keeper) keepWork(paths ...string) {
	for _, path := range paths {
		for name, text := range readTree(k.t, k.Path(path)) {
			k.write(filepath.Join("work", path, name), text)
		}
	}
}

func recordIncident(t *testing.T, folder string) {
	b, session := stageIncident(t, "on")
	if session.Code != 123 {
		t.Fatalf("the session did not contaminate its workspace: %v", session)
	}
	marker := b.keeper(folder, "marker")
	marker.keepState("markers")
	marker.write(printedFile, b.sh("agentrun status --json").Stdout)

	b.succeed("agentrun", "clear", "--reason", "restarted the server")
	b.succeed("env", "AGENTRUN_OPERATOR_AUTHORIZATION=OPS-1", "agentrun", "run", "--", "bash", "-c", "setsid sleep 600 & until agentrun stop $!; do :; done")
	journal := b.keeper(folder, "journal")
	journal.keepState("journal")
	journal.write(printedFile, b.succeed("agentrun", "log", "--json"))
}

// trustedProject has two things that only a trusted project gets: a variable and a check.
const trustedProject = `env_allow = ["SHOP_TOKEN"]

[[ci]]
name = "test"
command = "touch checked"
`

func recordTrust(t *testing.T, folder string) {
	b := plainBed(t)
	b.Write(".agentrun.toml", trustedProject)
	b.succeed("agentrun", "trust")
	k := b.keeper(folder, "trust")
	k.keepState("trust")
	k.keepWork(".agentrun.toml")
}

func recordVerify(t *testing.T, folder string) {
	b := newBed(t, testbed.Claude, nil)
	k := b.keeper(folder, "verify")
	k.write(printedFile, b.succeed("agentrun", "verify", "--json", "claude"))
	k.keepState("verify")
}

// recordSession keeps the record of a running session, which is what a SIGKILL of
// both agentrun processes leaves.
func recordSession(t *testing.T, folder string) {
	b := plainBed(t)
	k := b.keeper(folder, "session")
	script := sessionCommands["@JOB@"] + " & " + sessionCommands["@KEPT@"] + " & exec " + sessionCommands["@PROGRAM@"]
	parent := b.start("agentrun", "--keep", "^"+sessionCommands["@KEPT@"], "run", "--", "bash", "-c", script)
	k.places["@PARENT@"] = identity(parent.PID, parent.Start)

	for placeholder, command := range sessionCommands {
		member := b.awaitProcess(command)
		k.places[placeholder] = identity(member.PID, member.Start)
	}
	monitor := b.awaitProcess("agentrun monitor")
	k.places["@MONITOR@"] = identity(monitor.PID, monitor.Start)
	testbed.Eventually(t, "a record with every process", func() bool {
		record := k.places.blank(b.Read(glob(t, b.Path(stateFolder+"/sessions/*.json"))[0]))
		return strings.Contains(record, "@PROGRAM@") && strings.Contains(record, "@JOB@") && strings.Contains(record, "@KEPT@")
	})
	k.keepState("sessions")
}

func recordBatches(t *testing.T, folder string) {
	for _, agent := range testbed.Newest {
		o := newOffice(t, agent)
		o.writeInvoices("plain", "invalid", "mended")
		// A key is of the text as it is decoded: here from Windows-1252, with CRLF.
		o.Write(invoiceName(3), "Invoice 3 is plain.\r\nCaf\xe9\r\n")
		if result := o.Run(o.recordedBatch()...); result.Code != 1 {
			t.Fatalf("want a batch in which an item failed: %v", result)
		}
		o.keeper(folder, "batch-"+agent.Name).keepWork("in", "schema.json", rowsFile, tableFile)
	}
}

func recordKept(t *testing.T, folder string) {
	o := newOffice(t, testbed.Codex)
	k := o.keeper(folder, "kept")
	o.writeInvoices("plain", "plain", "plain")
	o.succeed(o.batch()...)
	k.write(printedFile, o.Read(rowsFile))
	k.keepWork("in", "schema.json")

	o.writeInvoices("plain", "changed")
	o.succeed("rm", invoiceName(2))
	o.succeed(o.batch("--prune")...)
	k.keepWork(rowsFile, rowsFile+".kept")
}

func recordChunks(t *testing.T, folder string) {
	b := newBed(t, testbed.Claude, func(request model.Request) model.Reply {
		if strings.Contains(request.User, "[Part 2 of") {
			return model.APIError(500, "api_error", "overloaded")
		}
		return testbed.AnswerStatement(request)
	})
	b.Write("schema.json", testbed.StatementSchema)
	b.Write("in/statement.txt", testbed.Statement)
	if result := b.Run(chunkedBatch...); result.Code != 1 {
		t.Fatalf("want a batch in which a chunk failed: %v", result)
	}
	b.keeper(folder, "chunks").keepWork("in", "schema.json", rowsFile, rowsFile+".chunks")
}
