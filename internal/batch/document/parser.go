package document

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/stream"
)

// MaxTime is how long the parser may take to open a file, or to show some of it.
const MaxTime = 3 * time.Minute

// Parser is the program agentrun-read, kept warm. It starts at its first use, and again
// after a file has brought it down. It is not safe for concurrent use.
type Parser struct {
	// Path is the program's. Check finds it, if it is "".
	Path string
	// Patience is [MaxTime], if it is 0.
	Patience time.Duration

	unusable error // why Check has found no program
	running  *parserProcess
}

type parserProcess struct {
	in        *os.File
	responses *json.Decoder
	kill      context.CancelCauseFunc
	done      chan struct{} // closed once ending and stderr are set
	ending    error
	stderr    stream.Buffer
}

// Check returns an error unless the program is installed, and of this build.
func (p *Parser) Check() error {
	if p.Path == "" && p.unusable == nil {
		p.Path, p.unusable = sibling.Find("reading this format", Program)
	}
	if p.unusable != nil {
		return fmt.Errorf("%w; %s", p.unusable, sibling.Fix)
	}
	return nil
}

// Open parses a file of a known format.
func (p *Parser) Open(ctx context.Context, data []byte, substitutes Substitutes) (Document, error) {
	response, err := p.call(ctx, Request{Verb: VerbOpen, Size: len(data), Substitutes: substitutes}, data)
	return response.Document, err
}

// Show returns what shows these parts of the file that was opened last.
func (p *Parser) Show(ctx context.Context, parts []int, form Form) ([]Rendering, error) {
	response, err := p.call(ctx, Request{Verb: VerbShow, Parts: parts, Form: form}, nil)
	return response.Renderings, err
}

// Table returns the answer to [VerbTable].
func (p *Parser) Table(ctx context.Context, data []byte, sheet string) (Document, error) {
	response, err := p.call(ctx, Request{Verb: VerbTable, Size: len(data), Sheet: sheet}, data)
	return response.Document, err
}

// FormerTable returns the answer to [VerbFormerTable].
func (p *Parser) FormerTable(ctx context.Context, data []byte, sheet string) (Document, error) {
	response, err := p.call(ctx, Request{Verb: VerbFormerTable, Size: len(data), Sheet: sheet}, data)
	return response.Document, err
}

// Close ends the program. It exits by itself when its input ends, and is killed if it does not.
func (p *Parser) Close() {
	const grace = time.Second
	if p.running == nil {
		return
	}
	p.running.in.Close()
	select {
	case <-p.running.done:
	case <-time.After(grace):
	}
	p.running.kill(nil)
	<-p.running.done
	p.running = nil
}

func (p *Parser) call(ctx context.Context, request Request, file []byte) (Response, error) {
	// A file is not to blame for what ended the program before it came.
	if p.running != nil && p.running.hasEnded() {
		p.Close()
	}
	if p.running == nil {
		if err := p.start(); err != nil {
			return Response{}, err
		}
	}
	process := p.running
	patience := cmp.Or(p.Patience, MaxTime)
	ctx, cancel := context.WithTimeoutCause(ctx, patience,
		fmt.Errorf("reading it took more than %s, so it is corrupt or too complex; save it anew, or split it", patience))
	defer cancel()
	disarm := context.AfterFunc(ctx, func() { process.kill(context.Cause(ctx)) })
	response, err := process.exchange(request, file)
	killed := !disarm()
	if killed || err != nil {
		p.Close()
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return Response{}, context.Cause(ctx)
	case err != nil:
		return Response{}, process.explainEnd()
	case response.TooLarge:
		return Response{}, TooLarge("%s", response.Error)
	case response.Error != "":
		return Response{}, errors.New(response.Error)
	}
	return response, nil
}

func (p *Parser) start() error {
	if err := p.Check(); err != nil {
		return err
	}
	theirIn, in, err := os.Pipe()
	if err != nil {
		return err
	}
	out, theirOut := io.Pipe()
	ctx, kill := context.WithCancelCause(context.Background())
	process := &parserProcess{in: in, responses: json.NewDecoder(out), kill: kill, done: make(chan struct{})}
	process.stderr.HeadSize = 1000
	cmd := exec.Command(p.Path, ServeArgument)
	cmd.Stdin = theirIn
	cmd.Stdout = theirOut
	cmd.Stderr = &process.stderr
	cmd.Env = environment("HOME", "XDG_CACHE_HOME", "TMPDIR", "GOMAXPROCS")
	context.AfterFunc(ctx, func() { out.Close() })
	go func() {
		defer close(process.done)
		process.ending = runChild(ctx, cmd)
		theirIn.Close()
		in.Close()
		theirOut.Close()
	}()
	p.running = process
	return nil
}

func (p *parserProcess) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *parserProcess) exchange(request Request, file []byte) (response Response, err error) {
	if err := json.NewEncoder(p.in).Encode(request); err != nil {
		return response, err
	}
	if _, err := p.in.Write(file); err != nil {
		return response, err
	}
	err = p.responses.Decode(&response)
	return response, err
}

// outOfMemorySigns are what Go's runtime prints when it is refused memory. The last is the top of a stack
// trace: the garbage collector of Go 1.26 does not check that it got memory for that queue, and crashes there.
var outOfMemorySigns = []string{"out of memory", "cannot allocate memory", "runtime.(*spanQueue)."}

// explainEnd explains a process that has ended without an answer.
func (p *parserProcess) explainEnd() error {
	said := string(p.stderr.Head())
	if fault.Mentions(said, outOfMemorySigns...) {
		return TooLarge("reading it needs more than %d GiB of memory; save it anew, or split it", MaxMemory>>30)
	}
	firstLine, _, _ := strings.Cut(strings.ToValidUTF8(said, ""), "\n")
	return fmt.Errorf("%s ended while it read the file (%s)", Program, strings.TrimSuffix(fmt.Sprintf("%v: %s", p.ending, firstLine), ": "))
}

// runChild runs cmd until it exits or ctx ends, and then ends all that it has started.
// The command also dies with this process, if that is killed.
func runChild(ctx context.Context, cmd *exec.Cmd) error {
	// The kernel's signal follows the death of the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	proc.OnParentDeath(cmd.SysProcAttr, syscall.SIGKILL)
	tree, err := proc.Start(cmd)
	if err != nil {
		return err
	}
	defer tree.End(0)
	return tree.Wait(ctx, 0)
}
