package testbed

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/verify/model"
)

// PackedItem is one of those in a request of `agentrun batch --pack`.
type PackedItem struct{ ID, Text string }

// PackedItems returns none for a request about a single item.
func PackedItems(r model.Request) (items []PackedItem) {
	for line := range strings.Lines(r.User) {
		var item PackedItem
		if strings.HasPrefix(line, `{"id":`) && json.Unmarshal([]byte(line), &item) == nil {
			items = append(items, item)
		}
	}
	return items
}

// Entry returns the part of a reply that gives an item this answer, which is JSON.
func (i PackedItem) Entry(answer string) string {
	words, _ := json.Marshal(fmt.Sprintf("%.12s", i.Text)) // a string always encodes
	return fmt.Sprintf(`{"id":%q,"words":%s,"answer":%s}`, i.ID, words, answer)
}

// PackedReply returns the reply that has these entries.
func PackedReply(entries []string) model.Reply {
	return model.Structured(`{"answers":[` + strings.Join(entries, ",") + `]}`)
}
