package state

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
)

const (
	toldFolder = "told"
	// maxTold bounds the file of one topic and subject.
	maxTold = 1 << 20
)

// Untold returns those of words that have not come up before under this topic and
// subject, and records them. Where that cannot be done, they are untold every time.
func (d Dir) Untold(topic, subject string, words []string) []string {
	if d == "" {
		return words
	}
	path := d.Path(toldFolder, topic+"-"+Key(subject))
	text, _ := disk.ReadLimited(path, maxTold)
	told := strings.Split(string(text), "\x00")
	untold := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return slices.Contains(told, word) })
	if len(untold) == 0 {
		return nil
	}
	if _, err := d.Ensure(toldFolder); err == nil {
		_ = disk.WriteFile(path, []byte(strings.Join(append(told, untold...), "\x00")))
	}
	return untold
}
