// Package hookclient is `agentrun hook`, which the agent runs around each tool
// call: it carries the call to the session's monitor, and the answer back.
//
// It imports only syscall, so that package early can run it before the rest of
// the program has been initialised.
package hookclient

import "syscall"

// Protocol is one character, which must change whenever a message on the control socket or
// the session's socket does. Programs with different ones do not talk to each other.
const Protocol = "3"

// What the client and the monitor agree on. A request is a line with a verb and the
// Protocol, and then the payload. The answer is OK or Refused, and then a body.
const (
	OK      = "ok " + Protocol + "\n"
	Refused = "error " + Protocol + "\n"
	// OtherRelease explains any other answer.
	OtherRelease = "the session was started by another release of agentrun, which this one cannot talk to"

	Verb = "hook"
	// FallbackVerb is for a call by the second route.
	FallbackVerb = "fallback"
	MaxPayload   = 64 << 20
)

// What the client and the launcher agree on.
const (
	// SocketVariable tells the hook, and our MCP server, where the monitor listens.
	SocketVariable = "AGENTRUN_SOCKET"
	// DeadlineFlag is followed by how long the monitor may take, in whole seconds.
	DeadlineFlag = "--deadline="
	// FallbackFlag marks a hook call that came by the second route, which means
	// that the settings that pin the hook on were not loaded.
	FallbackFlag = "--fallback"
	// DenyFlag has a failure deny the tool call, where no shell around the hook sees to that.
	DenyFlag = "--deny-on-failure"
	// Unjudged is what the model is told of such a call.
	Unjudged = "AGENTRUN-VETO: the guard could not judge this call, so it is denied. Ask the user to restart the session."
)

const (
	exitDenied = 2
	exitFailed = 125
)

// Wanted reports whether argv is a hook call, whatever the binary is named.
func Wanted(argv []string) bool {
	return len(argv) > 2 && argv[1] == Verb && hasPrefix(argv[2], DeadlineFlag)
}

// RequestLine returns the line that opens a request.
func RequestLine(verb string) string { return verb + " " + Protocol + "\n" }

func hasPrefix(text, prefix string) bool {
	return len(text) >= len(prefix) && text[:len(prefix)] == prefix
}

// Socket returns the path of the monitor's socket; "" outside an agent's session.
func Socket() string {
	path, _ := syscall.Getenv(SocketVariable)
	return path
}

// Run makes the call that argv asks for, and returns the exit code.
func Run(argv []string) int {
	verb := Verb
	if argv[len(argv)-1] == FallbackFlag {
		verb = FallbackVerb
	}
	answer, failure := call(verb, argv[2][len(DeadlineFlag):])
	if failure == "" && (stream{fd: 1}).write(answer) == nil {
		return 0
	}
	_ = stream{fd: 2}.write([]byte("agentrun: error: " + failure + "\n"))
	if argv[len(argv)-1] == DenyFlag {
		_ = stream{fd: 2}.write([]byte(Unjudged + "\n"))
		return exitDenied
	}
	return exitFailed
}

func call(verb, limit string) (answer []byte, failure string) {
	request, err := stream{fd: 0}.read([]byte(RequestLine(verb)))
	if err != nil {
		return nil, "cannot read a call of at most 64 MiB: " + err.Error()
	}
	monitor := stream{deadline: now() + seconds(limit)*1e9}
	if err = monitor.connect(Socket()); err != nil && err != syscall.EAGAIN {
		return nil, "cannot reach the session's monitor: " + err.Error()
	}
	if err == nil {
		err = monitor.write(request)
	}
	if err == nil {
		_ = syscall.Shutdown(monitor.fd, syscall.SHUT_WR)
		answer, err = monitor.read(nil)
	}
	switch text := string(answer); {
	case err == syscall.EAGAIN:
		return nil, "the session's monitor did not answer in " + limit
	case err != nil || text == "":
		return nil, "the session's monitor went away without an answer"
	case hasPrefix(text, OK):
		return answer[len(OK):], ""
	case hasPrefix(text, Refused) && text != Refused:
		return nil, text[len(Refused):]
	}
	return nil, OtherRelease
}

// seconds reads a whole number of them as time.Duration prints it: 1h2m3s.
func seconds(text string) (total int64) {
	var n int64
	for _, c := range []byte(text) {
		switch c {
		case 'h':
			total += n * 3600
			n = 0
		case 'm':
			total += n * 60
			n = 0
		case 's':
			total += n
			n = 0
		default:
			n = n*10 + int64(c-'0')
		}
	}
	return total
}

func now() int64 {
	var t syscall.Timeval
	_ = syscall.Gettimeofday(&t)
	return t.Nano()
}

// stream is a descriptor. One with a deadline, in nanoseconds, is a socket that
// fails with EAGAIN once that has passed.
type stream struct {
	fd       int
	deadline int64
}

// do makes a system call that may wait, until it has not been interrupted.
func (s stream) do(op func() (int, error)) (int, error) {
	for {
		if s.deadline != 0 {
			left := s.deadline - now()
			if left < 1e6 {
				return 0, syscall.EAGAIN
			}
			timeout := syscall.NsecToTimeval(left)
			_ = syscall.SetsockoptTimeval(s.fd, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &timeout)
			_ = syscall.SetsockoptTimeval(s.fd, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &timeout)
		}
		n, err := op()
		if err == syscall.EAGAIN && s.deadline == 0 {
			_ = syscall.SetNonblock(s.fd, false) // the agent left a standard stream so
		} else if err != syscall.EINTR {
			return n, err
		}
	}
}

// connect goes to the socket's folder first, since its path may not fit an address.
func (s *stream) connect(path string) (err error) {
	name := len(path)
	for name > 0 && path[name-1] != '/' {
		name--
	}
	if err = syscall.Chdir(path[:name]); err == nil {
		s.fd, err = syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	}
	if err == nil {
		_, err = s.do(func() (int, error) { return 0, syscall.Connect(s.fd, &syscall.SockaddrUnix{Name: path[name:]}) })
	}
	return err
}

func (s stream) write(data []byte) error {
	for len(data) > 0 {
		n, err := s.do(func() (int, error) { return syscall.Write(s.fd, data) })
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// read appends the rest of the stream to data.
func (s stream) read(data []byte) ([]byte, error) {
	for limit := len(data) + MaxPayload; len(data) <= limit; {
		if len(data) == cap(data) {
			data = append(data, make([]byte, len(data)+4096)...)[:len(data)]
		}
		n, err := s.do(func() (int, error) { return syscall.Read(s.fd, data[len(data):cap(data)]) })
		if err != nil || n == 0 {
			return data, err
		}
		data = data[:len(data)+n]
	}
	return nil, syscall.EFBIG
}
