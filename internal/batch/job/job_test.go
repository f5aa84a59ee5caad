package job

import (
	"encoding/json"
	"testing"
)

func TestKeys(t *testing.T) {
	base := Job{Agent: "claude", Model: "m", Schema: []byte("{\n \"title\": \"<a>\"\n}")}
	key := base.Keys()("p")
	// Stored rows hold keys: if this one changes, users pay for their items again.
	if key != "dbab021386437e4c714c6be59f9c3268" {
		t.Errorf("the key is %s", key)
	}
	var travelled Job
	wire, _ := json.Marshal(base)
	if err := json.Unmarshal(wire, &travelled); err != nil {
		t.Fatal(err)
	}
	travelled.Agent = "/opt/claude"
	travelled.Retries = 9
	travelled.Fresh = true
	if travelled.Keys()("p") != key {
		t.Error("the key depends on more than what decides the answer")
	}
	for i, change := range []func(*Job){
		func(j *Job) { j.Agent = "codex" }, func(j *Job) { j.Model = "n" }, func(j *Job) { j.Schema = nil },
		func(j *Job) { j.Tools = true }, func(j *Job) { j.Args = []string{"--model=n"} },
	} {
		j := base
		change(&j)
		if j.Keys()("p") == key || base.Keys()("q") == key {
			t.Errorf("change %d leaves the key as it was", i)
		}
	}
}
