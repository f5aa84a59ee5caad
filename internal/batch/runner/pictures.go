package runner

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/launcher"
)

// askWithFiles is ask for an agent that takes pictures only as files in its arguments, so that the item needs a launch of its own.
func (p *Pool) askWithFiles(ctx context.Context, prompt string, attached []driver.Attachment) (driver.Reply, error) {
	dir, err := os.MkdirTemp(p.scratch.Name(), "pictures-")
	if err != nil {
		return driver.Reply{}, err
	}
	defer os.RemoveAll(dir)
	var paths []string
	for i, picture := range attached {
		name := filepath.Join(dir, fmt.Sprintf("%d.%s", i+1, path.Base(picture.MediaType)))
		if err := os.WriteFile(name, picture.Data, 0o600); err != nil {
			return driver.Reply{}, fmt.Errorf("no room for an item's pictures (set TMPDIR): %w", err)
		}
		paths = append(paths, name)
	}
	request := p.request
	request.Args = p.Plan.PictureArgs(paths)
	launch, err := launcher.Prepare(ctx, request)
	if err != nil {
		return driver.Reply{}, err
	}
	w, err := p.newWorker(sessionsOf(launch), true)
	if err != nil {
		return driver.Reply{}, err
	}
	reply, _, err := p.askOn(ctx, w, prompt, attached)
	return reply, err
}
