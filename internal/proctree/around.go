package proctree

import (
	"context"
	"os/exec"
)

// Around may rewrite cmd, and then calls start from a goroutine of its choice.
// It is how a sandbox takes in the commands of a package that knows nothing of it.
type Around func(cmd *exec.Cmd, start func() error) error

type aroundKey struct{}

// WithAround returns a context under which [StartIn] and [Run] go through around.
func WithAround(ctx context.Context, around Around) context.Context {
	return context.WithValue(ctx, aroundKey{}, around)
}

// StartIn is [Start], through the context's [Around] if it has one.
func StartIn(ctx context.Context, cmd *exec.Cmd) (tree *Tree, err error) {
	around, ok := ctx.Value(aroundKey{}).(Around)
	if !ok {
		return Start(cmd)
	}
	err = around(cmd, func() (err error) {
		tree, err = Start(cmd)
		return err
	})
	return tree, err
}
