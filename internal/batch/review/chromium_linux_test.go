package review

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/testbed"
)

// browser drives one tab of headless Chromium by the DevTools protocol, in which
// each message is JSON and a NUL, over two pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	lastID   int
	session  string
}

// message is a command, its reply or an event.
type message struct {
	ID      int             `json:"id,omitempty"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

type params = map[string]any

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startBrowser(t *testing.T) *browser {
	testbed.Isolated(t)
	home := t.TempDir()
	cmd := exec.Command(testbed.Tool(t, "chromium"), "--headless", "--remote-debugging-pipe", "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--window-size=1280,900", "--user-data-dir="+home)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // without which it does not start as root
	}
	theirInput, commands, err := os.Pipe()
	must(t, err)
	replies, theirOutput, err := os.Pipe()
	must(t, err)
	cmd.Env = []string{"HOME=" + home, "TMPDIR=" + home, "PATH=" + os.Getenv("PATH")}
	cmd.ExtraFiles = []*os.File{theirInput, theirOutput}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	theirInput.Close()
	theirOutput.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		commands.Close()
		replies.Close()
	})
	must(t, replies.SetReadDeadline(time.Now().Add(testbed.Patience)))

	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	var tab struct{ TargetID, SessionID string }
	must(t, json.Unmarshal(b.call("Target.createTarget", params{"url": "about:blank"}), &tab))
	must(t, json.Unmarshal(b.call("Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}), &tab))
	b.session = tab.SessionID
	b.call("Page.enable", nil)
	b.call("Runtime.enable", nil)
	return b
}

func (b *browser) read() message {
	data, err := b.replies.ReadBytes(0)
	must(b.t, err)
	var m message
	must(b.t, json.Unmarshal(data[:len(data)-1], &m))
	if m.Method == "Runtime.exceptionThrown" {
		b.t.Errorf("the page threw: %s", data)
	}
	return m
}

func (b *browser) call(method string, arguments any) json.RawMessage {
	b.lastID++
	data, err := json.Marshal(message{ID: b.lastID, Session: b.session, Method: method, Params: arguments})
	must(b.t, err)
	_, err = b.commands.Write(append(data, 0))
	must(b.t, err)
	reply := b.read()
	for reply.ID != b.lastID {
		reply = b.read()
	}
	if reply.Error != nil {
		b.t.Fatalf("%s: %s", method, reply.Error)
	}
	return reply.Result
}

// open shows a page from a file, and waits until it has loaded.
func (b *browser) open(page []byte) {
	path := filepath.Join(b.t.TempDir(), "review.html")
	must(b.t, os.WriteFile(path, page, 0o600))
	b.call("Page.navigate", params{"url": "file://" + path})
	b.expect(`new Promise(done => document.readyState === "complete" ? done() : addEventListener("load", done)).then(() => location.protocol)`, "file:")
}

// eval returns the value of a JavaScript expression as a string.
func (b *browser) eval(expression string) string {
	var reply struct{ Result struct{ Value string } }
	result := b.call("Runtime.evaluate", params{"expression": "Promise.resolve(" + expression + ").then(String)", "awaitPromise": true})
	must(b.t, json.Unmarshal(result, &reply))
	return reply.Result.Value
}

func (b *browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// expectText compares the texts of all the elements that a selector matches, joined by "|".
func (b *browser) expectText(selector, want string) {
	b.t.Helper()
	b.expect(`Array.from(document.querySelectorAll("`+selector+`"), e => e.textContent).join("|")`, want)
}

func (b *browser) press(key string) {
	codes := map[string]int{"Enter": 13, "Escape": 27, "End": 35, "ArrowDown": 40}
	b.call("Input.dispatchKeyEvent", params{"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": codes[key]})
}

func (b *browser) screenshot(path string) {
	var picture struct{ Data []byte }
	must(b.t, json.Unmarshal(b.call("Page.captureScreenshot", nil), &picture))
	must(b.t, os.WriteFile(path, picture.Data, 0o600))
}
