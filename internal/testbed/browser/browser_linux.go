package browser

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

// Tab drives one tab of headless Chromium by the DevTools protocol, in which
// each message is JSON and a NUL, over two pipes.
type Tab struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	pipe     *os.File // that replies reads
	loads    int      // of pages, so far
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

// Start opens a tab, which ends with the test.
func Start(t *testing.T) *Tab {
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

	b := &Tab{t: t, commands: commands, pipe: replies, replies: bufio.NewReader(replies)}
	var tab struct{ TargetID, SessionID string }
	must(t, json.Unmarshal(b.Call("Target.createTarget", params{"url": "about:blank"}), &tab))
	must(t, json.Unmarshal(b.Call("Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}), &tab))
	b.session = tab.SessionID
	b.Call("Page.enable", nil)
	b.Call("Runtime.enable", nil)
	return b
}

func (b *Tab) read() message {
	data, err := b.replies.ReadBytes(0)
	must(b.t, err)
	var m message
	must(b.t, json.Unmarshal(data[:len(data)-1], &m))
	if m.Method == "Runtime.exceptionThrown" {
		b.t.Errorf("the page threw: %s", data)
	}
	if m.Method == "Page.loadEventFired" {
		b.loads++
	}
	return m
}

// Call sends a command of the protocol, and returns its result.
func (b *Tab) Call(method string, arguments any) json.RawMessage {
	must(b.t, b.pipe.SetReadDeadline(time.Now().Add(testbed.Patience)))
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

// Open shows a page from a file, and waits until it has loaded.
func (b *Tab) Open(page []byte) {
	path := filepath.Join(b.t.TempDir(), "review.html")
	must(b.t, os.WriteFile(path, page, 0o600))
	b.Call("Page.navigate", params{"url": "file://" + path})
	b.Expect(`new Promise(done => document.readyState === "complete" ? done() : addEventListener("load", done)).then(() => location.protocol)`, "file:")
}

// Eval returns the value of a JavaScript expression as a string.
func (b *Tab) Eval(expression string) string {
	var reply struct{ Result struct{ Value string } }
	result := b.Call("Runtime.evaluate", params{"expression": "Promise.resolve(" + expression + ").then(String)", "awaitPromise": true})
	must(b.t, json.Unmarshal(result, &reply))
	return reply.Result.Value
}

// Expect compares the value of an expression.
func (b *Tab) Expect(expression, want string) {
	b.t.Helper()
	if got := b.Eval(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// ExpectText compares the texts of all the elements that a selector matches, joined by "|".
func (b *Tab) ExpectText(selector, want string) {
	b.t.Helper()
	b.Expect(`Array.from(document.querySelectorAll("`+selector+`"), e => e.textContent).join("|")`, want)
}

// Press presses each key in turn.
func (b *Tab) Press(keys ...string) {
	codes := map[string]int{"Enter": 13, "Escape": 27, "End": 35, "ArrowDown": 40}
	for _, key := range keys {
		b.Call("Input.dispatchKeyEvent", params{"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": codes[key]})
	}
}

// Type puts text in the field that has the focus.
func (b *Tab) Type(text string) { b.Call("Input.insertText", params{"text": text}) }

// Reload loads the page again, and waits for that.
func (b *Tab) Reload() {
	before := b.loads
	b.Call("Page.reload", nil)
	for b.loads == before {
		b.read()
	}
}

// Download returns the file of this name that pressing a key saves.
func (b *Tab) Download(key, name string) string {
	folder := b.t.TempDir()
	b.Call("Page.setDownloadBehavior", params{"behavior": "allow", "downloadPath": folder})
	b.Press(key)
	var data []byte
	testbed.Eventually(b.t, "the file "+name, func() bool {
		data, _ = os.ReadFile(filepath.Join(folder, name))
		return len(data) > 0
	})
	return string(data)
}

// Screenshot writes a PNG file.
func (b *Tab) Screenshot(path string) {
	var picture struct{ Data []byte }
	must(b.t, json.Unmarshal(b.Call("Page.captureScreenshot", nil), &picture))
	must(b.t, os.WriteFile(path, picture.Data, 0o600))
}
