package envwhitelist_test

import (
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/envwhitelist"
)

const (
	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

var alphabets = map[string]string{
	"digits": digits, "hex": digits + "abcdef", "lower": lower, "lower36": lower + digits, "upper36": upper + digits,
	"alnum": lower + upper + digits, "base64": lower + upper + digits + "+/",
}

var randomPart = regexp.MustCompile(`\{(\d+):(\w+)\}`)

// draw fills in the random parts of a value.
func draw(random *rand.Rand, template string) string {
	return randomPart.ReplaceAllStringFunc(template, func(part string) string {
		match := randomPart.FindStringSubmatch(part)
		length, _ := strconv.Atoi(match[1])
		alphabet := alphabets[match[2]]
		text := make([]byte, length)
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	})
}

// With -v, this prints the figures that docs/environment.md gives.
func TestTheCorpus(t *testing.T) {
	const rounds = 300
	const mostWithheld = 12
	corpus, err := os.ReadFile("testdata/environments.txt")
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	counts := map[string]int{}
	var withheld []string
	for line := range strings.Lines(string(corpus)) {
		label, pair, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, template, _ := strings.Cut(pair, "=")
		counts[label]++
		for range rounds {
			value := draw(random, template)
			passes := envwhitelist.Policy{}.Passes(name, value)
			if label == "secret" && passes {
				t.Errorf("the secret %s=%s passes", name, value)
				break
			}
			if label == "harmless" && !passes {
				withheld = append(withheld, pair)
				break
			}
		}
	}
	t.Logf("%d secrets; %d harmless values, of which %d are withheld: %q", counts["secret"], counts["harmless"], len(withheld), withheld)
	if len(withheld) > mostWithheld || counts["secret"] == 0 {
		t.Error("too many harmless values are withheld")
	}
}

func TestStandIns(t *testing.T) {
	for pair, start := range map[string]string{
		"DATABASE_URL=postgres://app:pw@db/shop":          "postgres://withheld",
		"DB=jdbc:mysql://db/shop?password=x":              "jdbc:mysql://withheld",
		"DB=sqlite:///shop.db?key=x":                      "sqlite:////dev/null/",
		"AWS_SECRET_ACCESS_KEY=x":                         "withheld",
		"GOOGLE_APPLICATION_CREDENTIALS=/home/u/key.json": "/dev/null/",
		"AWS_ACCOUNT_ID=123456789012":                     "withheld",
		"TEST_DB=myapp2":                                  "/dev/null/",
		"NPM_TOKEN=x":                                     "",
		"API_URL=https://staging.example.test":            "",
	} {
		name, value, _ := strings.Cut(pair, "=")
		if envwhitelist.ChoosesTarget(name, value) != (start != "") {
			t.Errorf("%s: ChoosesTarget is wrong", pair)
		}
		got := envwhitelist.StandIn(name, value)
		if !strings.HasPrefix(got, start) || !strings.Contains(got, "agentrun") || !strings.Contains(got, "--env-allow") {
			t.Errorf("%s: the stand-in is %s", pair, got)
		}
	}
}
