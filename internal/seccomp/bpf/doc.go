// Package bpf assembles and installs the small seccomp filters of the shield
// and the sandbox. It is empty on systems other than Linux.
package bpf
