package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/agentrun/agentrun/internal/verify/model"
)

// invoice is what a document of examples/batch/inbox says.
type invoice struct{ number, date, total, currency string }

var inbox = map[string]invoice{
	"catering.xlsx":    {"K-310", "2026-03-18", "412.50", "EUR"},
	"courier.txt":      {"C-2026-9", "2026-04-07", "42.75", "GBP"},
	"hardware.jpg":     {"R-88213", "2026-03-21", "96.35", "USD"},
	"hosting.eml":      {"H-77", "2026-03-31", "227.55", "USD"},
	"paper.pdf":        {"P-1041", "2026-03-02", "79.96", "EUR"},
	"plumbing.pdf":     {"5520", "2026-02-16", "186.00", "GBP"},
	"translation.docx": {"T-0042", "2026-03-09", "540.00", "CHF"},
}

var inboxFile = regexp.MustCompile(`<invoice file="inbox/([^"]+)">`)

// AnswerInbox is a script for a batch with --evidence over examples/batch/inbox. It knows each invoice by
// its file's name, since it cannot read pictures. Its quotes are true, and the batch has to find them.
func AnswerInbox(req model.Request) model.Reply {
	named := inboxFile.FindStringSubmatch(req.User)
	if req.Side || named == nil {
		return model.Aside(req)
	}
	i := inbox[named[1]]
	return model.Structured(fmt.Sprintf(`{"output":{"number":%[1]q,"date":%[2]q,"total":%[3]s,"currency":%[4]q},"evidence":[
		{"pointer":"/number","quote":"Invoice %[1]s"},{"pointer":"/date","quote":%[2]q},
		{"pointer":"/total","quote":"%[3]s %[4]s"},{"pointer":"/currency","quote":"%[3]s %[4]s"}]}`, i.number, i.date, i.total, i.currency))
}

// CopyBatchExample copies examples/batch to the same place below Work.
func (b *Bed) CopyBatchExample() {
	b.t.Helper()
	b.check(os.CopyFS(b.Path("examples/batch"), os.DirFS(filepath.Join(Root(), "examples", "batch"))))
}
