// Package rawsignal catches the signals that mean nothing to agentrun itself, so
// that it can pass them on as an init does.
//
// os/signal will not do. It never reports SIGPROF or the first real-time signal,
// cannot tell another process's SIGURG or SIGPIPE from the runtime's own, and takes
// a round trip between threads for each of the forty.
package rawsignal
