package parity

import (
	_ "embed"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

//go:embed testdata/connects.py
var connectsScript string

// remoteAddress is one for documentation, which the tests route to the loopback of their own network.
const remoteAddress = "192.0.2.7"

// remoteHost has db.test, which is not this machine, greet each caller on a port. It returns that and a port with no server.
func (w *world) remoteHost() (open, closed int) {
	w.t.Helper()
	testbed.NeedsRoot(w.t, "route an address to the loopback")
	// A route with no address leaves it off the list of this machine's own.
	route := w.Command(testbed.Tool(w.t, "ip"), "route", "replace", "local", remoteAddress, "dev", "lo")
	route.SysProcAttr.Credential = nil
	w.want(w.Start(route).Wait().String(), "exit 0")
	w.Write("~/etc/hosts", "127.0.0.1 localhost\n"+remoteAddress+" db.test\n")
	server := must(net.Listen("tcp", remoteAddress+":0"))
	w.t.Cleanup(func() { _ = server.Close() })
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_, _ = io.WriteString(conn, "SSH-2.0-of_the_host\r\n")
			go func() {
				_, _ = conn.Read(make([]byte, 1024))
				_ = conn.Close()
			}()
		}
	}()
	const unused = 9
	return server.Addr().(*net.TCPAddr).Port, unused
}

func (w *world) runWithHosts(argv ...string) string {
	cmd := w.Command(w.program(argv...)...)
	w.LayOverEtc(cmd, w.Path("~/etc"))
	return w.Start(cmd).Wait().String()
}

func TestAConnectEndsAsItWouldOutside(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	open, closed := w.remoteHost()
	w.options = []string{"--allow-host=db.test", "--allow-host=" + remoteAddress}
	result := w.runWithHosts("python3", "-c", connectsScript, fmt.Sprint(open), fmt.Sprint(closed), "db.test", remoteAddress)
	w.want(result, "exit 0", "db.test: 40 greetings, then refused", remoteAddress+": 40 greetings, then refused", "own port is free")

	w.options = []string{fmt.Sprint("--allow-host=db.test:", closed)}
	w.want(w.runWithHosts("bash", "-c", fmt.Sprint("true </dev/tcp/db.test/", open)), "Connection refused", "agentrun allow --save --host db.test")
}

func TestClientsThatIgnoreTheProxy(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "javac")
	w := sandboxWorld(t, testbed.None, sandboxed)
	port, _ := w.remoteHost()
	w.options = []string{"--allow-host=db.test"}
	w.Write("Client.java", fmt.Sprintf(`class Client { public static void main(String[] a) throws Exception {
		System.out.println("java got " + new java.util.Scanner(new java.net.Socket("db.test", %d).getInputStream()).nextLine()); } }`, port))
	script := fmt.Sprintf("java -XX:TieredStopAtLevel=1 Client.java; ssh -v -p %d db.test 2>&1 | grep 'software version'", port)
	w.want(w.runWithHosts("sh", "-c", script), "java got SSH-2.0-of_the_host", "remote software version of_the_host")
}
