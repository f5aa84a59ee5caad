package container

import (
	"slices"
	"strings"
	"testing"
)

func FuzzParseClient(f *testing.F) {
	f.Add("docker --context x container run -it --rm --name=db -l a=b -a stdin image:1 arg")
	f.Add("sh podman exec -ie A=1 db cat")
	f.Add("docker compose run -")
	f.Fuzz(func(t *testing.T, line string) {
		argv := strings.Split(line, " ")
		client, ok := ParseClient(argv)
		if !ok {
			return
		}
		if !slices.Contains(argv, client.Verb) || !strings.Contains(line, client.Name) || !strings.Contains(line, client.IDFile) {
			t.Errorf("%q gave words that are not in it: %+v", line, client)
		}
		if client.Creates() && (!slices.Contains(argv, client.Image) || strings.HasPrefix(client.Image, "-")) {
			t.Errorf("%q gave the image %q", line, client.Image)
		}
	})
}
