// Package title hides what agentrun was started with from other processes,
// which only Linux allows without cgo.
package title

// Detach does nothing here.
func Detach() {}

// Set does nothing here.
func Set(...string) {}

// Name does nothing here.
func Name() {}

// Seal does nothing here.
func Seal() {}
