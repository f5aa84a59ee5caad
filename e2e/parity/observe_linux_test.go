package parity

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/agentrun/agentrun/internal/testbed"
)

// observe adds text to a facet, less what differs between any two runs.
func (w *world) observe(facet, text string) {
	replacements := []string{w.Root, "$BED", filepath.Base(w.Root), "$BED", w.Model.URL, "$MODEL"}
	text = strings.NewReplacer(replacements...).Replace(text)
	text = varying.ReplaceAllString(text, "…")
	// The user's name goes last, because a short one may be part of a word that varying looks for.
	w.facets[facet] += strings.ReplaceAll(text, w.user, "$USER") + "\n"
}

// varying matches ids, times and durations.
var varying = regexp.MustCompile(strings.Join([]string{
	`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
	`\d{4}-\d\d-\d\dT[\d:.]+Z`,
	`Chunk ID: \w+`, `Wall time:? [\d.]+ seconds`, `in \d+ms`, `Original token count: \d+`,
	`cch=\w+`, `claude-\d+`, `codex-arg0\w+`, `rm-guard/\w+`,
	`(CLAUDE_PID|CLAUDE_CODE_MESSAGING_\w+|CODEX_TOOL_CALL_ID)=.*`,
}, "|"))

// observeOutput sets agentrun's own lines apart from the rest.
func (w *world) observeOutput(facet, text string) {
	var rest strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "agentrun: ") {
			w.voice += line
		} else {
			rest.WriteString(line)
		}
	}
	w.observe(facet, rest.String())
}

func (w *world) observeResult(result testbed.Result) {
	w.observe("exit", fmt.Sprint(result.Code))
	w.observe("stdout", result.Stdout)
	if header, transcript, found := strings.Cut(result.Stderr, "\nuser\n"); found && w.Agent.Name == "codex" {
		// The rest repeats the tools' results, and now and then loses a line of them.
		result.Stderr = header + "\n" + strings.Join(remarks.FindAllString(transcript, -1), "\n")
	}
	w.observeOutput("stderr", result.Stderr)
}

// remarks matches the lines of codex's transcript that are its own, or agentrun's.
var remarks = regexp.MustCompile(`(?mi)^(agentrun|hook|mcp|warning|error|deprecated):.*`)

// observeModel takes in the latest request, which holds the whole conversation.
func (w *world) observeModel() {
	request := w.Model.Last()
	w.observe("context", request.System+"\n"+request.User)
	w.observe("tools", strings.Join(request.Tools, "\n"))
	w.observe("credential", request.Credential)
	for _, result := range request.Results {
		w.observe("results", result.Text)
	}
}

// observeFiles takes in the project, the dotfiles, and what the user's hooks noted.
func (w *world) observeFiles() {
	for _, root := range []string{w.Work, w.Path("~/dotfiles"), w.Path(testbed.HookLog)} {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == ".git" {
				return filepath.SkipDir
			}
			if err == nil && entry.Type().IsRegular() {
				text, _ := os.ReadFile(path)
				w.observe("files", path+"\n"+digests.ReplaceAllString(string(text), "…"))
			}
			return nil
		})
	}
}

// digests matches codex's hashes of the user's hooks, which cover the bed's path.
var digests = regexp.MustCompile(`sha256:[0-9a-f]{64}`)

// listen takes in agentrun's own lines of text, and nothing else.
func (w *world) listen(text string) {
	w.voice += strings.Join(regexp.MustCompile(`(?m)^agentrun: .*\n`).FindAllString(text+"\n", -1), "")
}
