package batch_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	_ "image/jpeg"
	_ "image/png"
	"regexp"
	"strings"
	"testing"

	_ "golang.org/x/image/webp"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// namingPrompt lets a script tell which item a request is about.
const namingPrompt = "ITEM<{{.id}}>\n{{.text}}"

var namedItem = regexp.MustCompile(`ITEM<(?:in/)?(.*?)>\n`)

// sent is a request about an item, as the model got it.
type sent struct {
	model.Request
	item     string // without its folder
	text     string // what stood for {{.text}}, and all after it
	attached []driver.Attachment
}

func sentOf(t testing.TB, req model.Request) sent {
	s := sent{Request: req}
	if at := namedItem.FindStringSubmatchIndex(req.User); at != nil && !req.Side {
		s.item = req.User[at[2]:at[3]]
		s.text = req.User[at[1]:]
	}
	type message struct{ Content json.RawMessage }
	var body struct{ Messages, Input []message }
	if err := json.Unmarshal(req.Body, &body); err != nil {
		t.Error(err)
	}
	for _, m := range append(body.Messages, body.Input...) {
		var blocks []struct {
			Source   *driver.Attachment `json:"source"`    // in Anthropic's protocol
			ImageURL string             `json:"image_url"` // in OpenAI's
		}
		_ = json.Unmarshal(m.Content, &blocks) // content that is a string has no attachment
		for _, block := range blocks {
			if block.Source != nil {
				s.attached = append(s.attached, *block.Source)
			}
			if kind, encoded, isData := strings.Cut(strings.TrimPrefix(block.ImageURL, "data:"), ";base64,"); isData {
				data, _ := base64.StdEncoding.DecodeString(encoded)
				s.attached = append(s.attached, driver.Attachment{MediaType: kind, Data: data})
			}
		}
	}
	return s
}

// shapes describes what was attached, as in "pdf png:600x1560".
func (s sent) shapes() string {
	var shapes []string
	for _, file := range s.attached {
		if file.MediaType == driver.PDF {
			shapes = append(shapes, "pdf")
			continue
		}
		config, format, _ := image.DecodeConfig(bytes.NewReader(file.Data))
		shapes = append(shapes, fmt.Sprintf("%s:%dx%d", format, config.Width, config.Height))
	}
	return strings.Join(shapes, " ")
}

// newArchive makes an office that can read documents, and whose model answers requests about items by this script.
func newArchive(t testing.TB, agent testbed.Agent, answer func(sent) model.Reply) *office {
	bed := testbed.New(t, agent, func(req model.Request) model.Reply {
		s := sentOf(t, req)
		if s.item == "" {
			return model.Aside(req)
		}
		return answer(s)
	})
	bed.Link("agentrun", testbed.Agentrun(t))
	bed.UseReader()
	return &office{bed, &clerk{t: t}, agent.Name}
}

func answerDone(sent) model.Reply { return model.Text("read") }

// file adds one to the folder "in".
func (o *office) file(name string, data []byte) { o.Write("in/"+name, string(data)) }

// overFolder is a batch over the folder "in".
func (o *office) overFolder(flags ...string) []string {
	return o.command(append(flags, "--prompt", namingPrompt, "in")...)
}

// sentFor returns the requests so far about an item.
func (o *office) sentFor(item string) (all []sent) {
	for _, req := range o.Model.Requests() {
		if s := sentOf(o.t, req); s.item == item {
			all = append(all, s)
		}
	}
	return all
}

// onlySentFor fails the test unless there has been exactly one request about an item.
func (o *office) onlySentFor(item string) sent {
	o.t.Helper()
	all := o.sentFor(item)
	if len(all) != 1 {
		o.t.Errorf("%d requests about %s, whose row has %v", len(all), item, o.rowOf(item).Error)
		return sent{}
	}
	return all[0]
}

func (o *office) rowOf(item string) results.Row {
	o.t.Helper()
	for _, row := range o.rows() {
		if strings.TrimPrefix(row.ID, "in/") == item {
			return row
		}
	}
	o.t.Fatalf("no row for %s in\n%.3000s", item, o.text())
	return results.Row{}
}

func (o *office) wantFailure(item string, want driver.Class, words string) {
	o.t.Helper()
	if failure := o.rowOf(item).Error; failure == nil || failure.Class != want || !strings.Contains(failure.Message, words) {
		o.t.Errorf("%s has the error %v, want %s and %q", item, failure, want, words)
	}
}
