package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Prompt is the prompt of a Terminal's shell.
const Prompt = "bed$"

// Terminal is a real terminal: a tmux server of its own with one pane, 120
// columns by 40 rows, in which an interactive bash has exactly the bed's Env.
type Terminal struct {
	Server *Process // tmux; ending it hangs the terminal up

	bed    *Bed
	tmux   string
	socket string
}

// Terminal opens a terminal in Work and waits for the shell's prompt.
func (b *Bed) Terminal() *Terminal {
	b.t.Helper()
	dir, err := os.MkdirTemp(b.Root, "tmux")
	b.check(err)
	term := &Terminal{bed: b, tmux: Tool(b.t, "tmux"), socket: filepath.Join(dir, "socket")}
	config := b.Write(filepath.Join(dir, "config"), "set -g status off\nset -s escape-time 0\nset -g remain-on-exit on\nset -g history-limit 10000\n")
	rc := b.Write(filepath.Join(dir, "bashrc"), "PS1='"+Prompt+" '\nunset HISTFILE PROMPT_COMMAND\n")
	// -D keeps the server in the foreground, so that it is the process we started.
	term.Server = b.Start(b.Command(term.tmux, "-u", "-S", term.socket, "-f", config, "-D"))
	Eventually(b.t, "tmux to listen", func() bool {
		_, err := output(term.command("show-options", "-s"))
		return err == nil
	})
	shell := slices.Concat([]string{"exec", "env", "-i"}, b.Env, []string{Tool(b.t, "bash"), "--noprofile", "--rcfile", rc, "-i"})
	start := b.Write(filepath.Join(dir, "start"), Quote(shell...))
	term.run("new-session", "-d", "-x", "120", "-y", "40", "-c", b.Work, "/bin/sh", start)
	term.WaitFor(Prompt)
	return term
}

func (t *Terminal) command(args ...string) *exec.Cmd {
	// -N keeps a client from starting a server.
	return t.bed.Command(append([]string{t.tmux, "-u", "-N", "-S", t.socket}, args...)...)
}

func (t *Terminal) run(args ...string) string {
	t.bed.t.Helper()
	out, err := output(t.command(args...))
	if err != nil {
		t.bed.t.Fatalf("tmux %q: %v: %s", args, err, out)
	}
	return out
}

// Type types text as it is, with no Enter.
func (t *Terminal) Type(text string) {
	t.bed.t.Helper()
	// tmux takes a final semicolon for the end of its own command.
	if rest, ok := strings.CutSuffix(text, ";"); ok {
		text = rest + `\;`
	}
	t.run("send-keys", "-l", "--", text)
}

// Keys presses keys by their tmux names: "Enter", "C-c", "Escape".
func (t *Terminal) Keys(keys ...string) {
	t.bed.t.Helper()
	t.run(append([]string{"send-keys"}, keys...)...)
}

// Line types a line for the shell and presses Enter.
func (t *Terminal) Line(text string) {
	t.bed.t.Helper()
	t.Type(text)
	t.Keys("Enter")
}

// Submit types one short line into an agent's prompt and sends it.
func (t *Terminal) Submit(text string) {
	t.bed.t.Helper()
	before := strings.Count(t.Screen(), text)
	t.Type(text)
	t.Wait("the echo of "+strconv.Quote(text), func(screen string) bool { return strings.Count(screen, text) > before })
	// The agents take an Enter that follows other keys closely for part of a
	// paste, and nothing shows when they have stopped doing so.
	time.Sleep(400 * time.Millisecond)
	t.Keys("Enter")
}

// Paste pastes text, bracketed if the program has asked for that.
func (t *Terminal) Paste(text string) {
	t.bed.t.Helper()
	t.run("load-buffer", t.bed.Write(t.socket+".paste", text))
	t.run("paste-buffer", "-p", "-d")
}

// Resize changes the terminal's size.
func (t *Terminal) Resize(columns, rows int) {
	t.bed.t.Helper()
	t.run("resize-window", "-x", strconv.Itoa(columns), "-y", strconv.Itoa(rows))
}

// Screen returns the text on the screen and what has scrolled off it, with wrapped lines joined.
func (t *Terminal) Screen() string {
	t.bed.t.Helper()
	return strings.TrimRight(t.run("capture-pane", "-p", "-J", "-S", "-"), " \n")
}

// WaitFor waits until Screen holds text, and returns it. What was typed is on the screen too.
func (t *Terminal) WaitFor(text string) string {
	t.bed.t.Helper()
	return t.Wait(strconv.Quote(text), func(screen string) bool { return strings.Contains(screen, text) })
}

// WaitForPrompt waits until the shell's bare prompt is the last thing on the screen.
func (t *Terminal) WaitForPrompt() string {
	t.bed.t.Helper()
	return t.Wait("the shell's prompt", func(screen string) bool { return strings.HasSuffix(screen, Prompt) })
}

// Wait waits until ok likes the screen, and returns it.
func (t *Terminal) Wait(what string, ok func(screen string) bool) string {
	t.bed.t.Helper()
	var screen string
	answered := ""
	if !poll(func() bool {
		screen = t.Screen()
		if ok(screen) {
			return true
		}
		if strings.HasSuffix(strings.TrimSpace(screen), "or Ctrl-C to stop") && screen != answered { // as a user does who has read a warning
			answered = screen
			t.Keys("Space")
		}
		return false
	}) {
		t.bed.t.Fatalf("timed out waiting for %s; the screen:\n%s", what, screen)
	}
	return screen
}

// Close takes the terminal away, as a dropped connection does.
func (t *Terminal) Close() { t.run("kill-session") }

// Format expands a tmux format for the pane, such as "#{alternate_on}" or "#{pane_pid}".
func (t *Terminal) Format(format string) string {
	t.bed.t.Helper()
	return strings.TrimSuffix(t.run("display-message", "-p", format), "\n")
}
