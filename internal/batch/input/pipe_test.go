package input

import (
	"strings"
	"testing"
)

func TestAPipeHasALimit(t *testing.T) {
	mostPiped = 3
	defer func() { mostPiped = MaxPiped }()
	if _, _, err := seekable("-", strings.NewReader("four")); err == nil || !strings.Contains(err.Error(), "4 GiB") {
		t.Errorf("got %v", err)
	}
}
