package redact

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// In each case «…» marks what must be masked; all else must stay.
func cases() []string {
	body := strings.Repeat("aB3d", 9)
	list := []string{
		`GITHUB_TOKEN=«abc» gh pr list`,
		`curl -sSu user:«pw» https://h`, `curl -fsSLuuser:«pw» h`, `curl -sSo out h`, `unzip -qP «pw» a.zip`, `http -a user:«pw» h`,
		`git clone https://me:«a/b+c»@h/r.git`, `psql postgres://me:«12/x»@db:5432/a`, `curl https://h.test:8080/a@b`, `npm i http://h:4873/@scope/p`,
		`gh secret set KEY --body «pw»`, `gh secret set KEY -b "«two words»"`, `gh secret set KEY --body=«pw»`, `gh pr create --body "a secret no more"`,
		`kubectl create secret generic s --from-literal=db=«pw»`, `aws secretsmanager create-secret --name n --secret-string '«pw»'`,
		`mysql -e "CREATE USER a IDENTIFIED BY '«pw»'"`, `alter user a identified with mysql_native_password by '«pw»';`, `CREATE USER a IDENTIFIED BY «pw»;`,
		`mysql -e "GRANT ALL ON *.* TO a IDENTIFIED BY \"«pw»\""`, `psql -c "alter role a with password '«pw»'"`, `SELECT user FROM t ORDER BY 'x'`,
		`echo password: «pw» > f`, `echo password:«pw»`, `printf 'user: a\npassword: «pw»' > f`, "db:\n  password: «two words»\n  user: a", "- password: «two words»",
		`echo "  password: «two words»" >> f`, `echo 'db password: «pw»'`, `yq -i '.db.password = "«pw»"' f`, `curl -d '{password: "«pw»"}' h`,
		`curl "https://h?a=1&b=2" -u a:«pw»`, `curl -H 'Accept: a;b' -sSu a:«pw» h`, `sh -c "curl -d 'a|b' -u a:«pw» h"`, `mysql -e 'a; b' -p«pw»`,
		`sh -c "docker login"; docker run -p 80:80 x`, "# login isn't needed\ndocker run -p 80:80 x", `curl -d 'a;b' h; sort -u a:b`,
		`curl http://h/login -sSu a:«pw»`, `curl -o a.zip h/zip -u a:«pw»`, `docker exec mongo curl -u a:«pw» h`,
		"curl -u \\\n a:«pw» h", `curl -1Bu a:«pw» h`, `curl -E cert.pem:«pw» h`,
		`git clone https://me@corp.test:«a/b»@h/r`, `pip install git+ssh://git@h.test:org/r.git@main`, `curl https://me@h.test:8080/a@b`,
		`gh secret set KEY -b«pw»`, `gh secret set KEY -b"«pw»"`, `gh secret set KEY <<< «pw»`,
		"CREATE USER a IDENTIFIED\n  BY '«pw»'", "CREATE USER a IDENTIFIED BY\n  '«pw»'", "alter role a\n  with password '«pw»'", `IDENTIFIED BY'«pw»'`,
		`mysql -e 'CREATE USER a IDENTIFIED BY '\''«pw»'\'''`, `psql -c 'alter role a password '"'"'«pw»'"'"''`, `CREATE USER a IDENTIFIED BY '«it''s»';`,
		`grep "user password" f`, `grep -i 'identified by' f`,
		`printf 'a: b\npass: «two words»\nc: d\n' > f`, "password:\n  «pw»\nuser: a", "db:\n  password: «|-\n    one\n    two»\n  user: a", "auth:\n  user: a",
		`{password => '«pw»'}`, `<password>«pw»</password>`, `tool <password> <user>`, `echo "machine h login a password «pw»" > .netrc`, `mysqladmin password «pw»`,
		`export DB_PASSWORD='«two words»'; pkill node`,
		`PGPASSWORD="«a\"b c»" psql`,
		`API_KEY=«a'b c'd» make`,
		`PASSWORD=«'it'\''s'» make`,
		`PASSWORD=«a\ b» make`,
		`PASSWORD=«$'a b'» make`,
		`PASSWORD='«$ecret»' make`,
		`MYSQL_PWD=«x» STRIPE_KEY=«y» PORT=3000 GH_PAT=«z» run`,
		`SECRET_KEY_BASE=«x» TOKEN_2=«y» rails s`,
		`TOKEN=«abc»;kill 1`,
		`TOKEN="«never closed»`,
		`bash -c "TOKEN=«abc» pkill node"`,
		`bash -lc 'A=1 TOKEN=«abc»' && kill 5`,
		`sh -c "TOKEN='«a b»'" && kill 5`,
		`docker run -e "DB_PASSWORD=«two words»" img`,
		`echo 'API_KEY="«abc»"' >> .env`,
		`echo ${TOKEN:-«abc»}`,
		`tool --token «abc» --verbose`,
		`tool --api-key=«abc» --client-secret "«a b»" x`,
		"tool --password \\\n  «abc» x",
		`tool -password «abc»`,
		`java -Ddb.password=«abc» -jar x`,
		`http --auth «bob:pw» x`,
		`run(["tool", "--token", "«abc»", "x"])`,
		`curl -H "Authorization: Bearer «abc»" https://x.test`,
		`curl -H 'authorization:Basic «YTpi»' x`,
		`curl -H "X-Api-Key: «abc»" -H 'Accept: text/plain'`,
		`curl -H "PRIVATE-TOKEN: «abc»" x`,
		`curl -H 'Cookie: «a=1; b=2»' x`,
		`curl -H Authorization:«abc» x`,
		`sh -c "curl -H \"Authorization: Bearer «abc»\" x"`,
		`curl -u bob:«pw» x; sort -u a:b`,
		`curl --user 'bob:«p w»' x`,
		`curl -ubob:«pw» x`,
		`curl -u «0123456789abcdefgh»: x`,
		`curl "https://x.test/?a=1&access_token=«abc»&b=2" && ls`,
		`curl 'https://x.test/?key=«0123456789abcdefgh»'`,
		`curl -d '{"user":"bob","password":"«p w»","n":1}' x`,
		`curl -d "{\"apiKey\": \"«abc»\", \"n\": 1}" x`,
		`{"auth":{"token":"«abc»"}}`,
		"cat <<E\npassword: «two words»\nuser: bob\nE",
		`python -c 'password = "«abc»"; go()'`,
		`os.environ["API_TOKEN"] = "«abc»"`,
		`token := "«abc»"`,
		`git clone https://bob:«p@ss»@x.test/a.git`,
		`git clone https://«0123456789abcdef0123»@x.test/a.git`,
		`DATABASE_URL=postgres://u:«pw»@db:5432/x run`,
		`redis://:«pw»@db`,
		`Server=db;User Id=sa;Pwd=«abc»;`,
		`mysql -u root -p«abc» db`,
		`sshpass -p «abc» ssh -p 22 host`,
		`docker login -u bob -p «abc» && docker run -p 80:80 x`,
		`redis-cli -a «abc» ping`,
		`aws configure set aws_secret_access_key «abc»`,
		`npm config set //r.test/:_authToken «abc»`,
		`psql -c "ALTER USER a PASSWORD '«abc»'"`,
		`echo Bearer «0123456789abcdefgh»`,
		`curl https://hooks.slack.com/services/«T0/B0/xyz» -d x`,
		"-----BEGIN RSA PRIVATE" + " KEY-----«\nabc\n»-----END RSA PRIVATE KEY-----; ls",
		`echo «AKIA` + `ABCDEFGHIJKLMNOP»`,
		`printf 'a\n«ghp_` + body + `»'`,

		``, `ls -la`, `pkill -f "mcp-server" && kill -9 123`, `PORT=3000 NODE_ENV=test npm start`, `PWD=/x MAX_TOKENS=100 run`,
		`TOKEN=$(cat f; pkill x) run`, `TOKEN="$(cat f)" run`, `TOKEN=$OTHER A_KEY="${B}" run`, `TOKEN= run`,
		`curl -H "Authorization: Bearer $TOKEN" x`, `https://bob:$PW@x.test`, `[ "$TOKEN" == x ]`,
		`docker login --password-stdin r.test`, `tool --token-file f --no-token x`, `tool --token --verbose`,
		`agentrun --auth=login claude`, `sorted(x, key=len)`, `grep -rn token src/token.go:12`, `git commit -m "Fix the token parser"`,
		`mkdir -p a && ssh -p 22 git@x.test`, `mysql -p db`, `docker run --user 1000:1000 x`, `ssh://git@x.test:22/a`,
		`npm_config_registry_mirror=x task-runner-for-the-long-names sk-learn-is-a-long-name`, `git show 0123456789abcdef0123456789abcdef01234567`,
		"-----BEGIN CERTIFICATE-----\nabc", `GIT_AUTHOR_NAME=Ada KEYBOARD=us echo héllo`,
	}
	for _, prefix := range strings.Fields("sk- sk-ant-api03- sk-proj- ghp_ github_pat_ glpat- xoxb- AIza npm_ hf_ sk_live_ eyJ") {
		list = append(list, "echo «"+prefix+body+"» | tool", "x=«"+prefix+body+"»")
	}
	return list
}

func unmark(c string) (in, want string) {
	in = strings.NewReplacer("«", "", "»", "").Replace(c)
	for {
		before, rest, ok := strings.Cut(c, "«")
		want += before
		if !ok {
			return in, want
		}
		_, c, _ = strings.Cut(rest, "»")
		want += Mask
	}
}

func TestString(t *testing.T) {
	for _, c := range cases() {
		in, want := unmark(c)
		if got := String(in); got != want {
			t.Errorf("String(%s)\n got %s\nwant %s", in, got, want)
		}
		if again := String(want); again != want {
			t.Errorf("a second pass changed %s to %s", want, again)
		}
	}
}

const ordinary = `cd /src/app && PORT=3000 go test -run 'TestX' ./... 2>&1 | tail -n 20; curl -s http://localhost:3000/health`

func TestOrdinaryCommandAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(10, func() { String(ordinary) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// A quadratic rule would take hours on one of these.
func TestRepetitiveInput(t *testing.T) {
	for _, unit := range []string{
		"a", "a-", "token=", "key=", `key="`, `"key=`, "token:", "token:$", "a://", "a://@", "--user=", "--user ", "curl -u", `\`, `token=\`,
		"-----BEGIN ", "sk-", "a ", `a"`, "bearer ", "token_file=", "token=$(", "token=${", "cookie:$(", "mysql -p ", "aB", "--user=1:", "--key,",
		"<token>", "\nkey:", "\n key: |", `\nkey:`, "identified by ''", "secret -b", "a://a@:", "secret <<<",
	} {
		in := strings.Repeat(unit, (1<<19)/len(unit))
		if got := String(in + "\n'\"\n TOKEN=hunter2"); strings.Contains(got, "hunter2") {
			t.Errorf("the secret after many of %q stayed", unit)
		}
	}
}

func TestClip(t *testing.T) {
	in := "start " + strings.Repeat("日本", 100) + " end"
	for limit := range len(in) {
		got := Clip(in, limit)
		if len(got) > limit || !utf8.ValidString(got) || (limit > 20 && (!strings.HasPrefix(got, "start") || !strings.HasSuffix(got, "end"))) {
			t.Fatalf("Clip(%d) = %q", limit, got)
		}
	}
	if Clip(in, len(in)) != in {
		t.Error("a text that fits was cut")
	}
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("é \x1b[2J\r\n\u009b\u202e\xff'\\"), `é \x1b[2J\r\n\u009b\u202e\xff'\`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzString(f *testing.F) {
	for _, c := range cases() {
		in, _ := unmark(c)
		f.Add(in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		got := String(in)
		if got != in && !strings.Contains(got, Mask) {
			t.Errorf("%q changed to %q with no mask", in, got)
		}
		if utf8.ValidString(in) && !utf8.ValidString(got) {
			t.Errorf("%q was cut inside a character: %q", in, got)
		}
		if key := "ghp_" + strings.Repeat("Zq7", 12); !strings.Contains(in, key) && strings.Contains(String(in+" "+key), key) {
			t.Errorf("a key after %q stayed", in)
		}
	})
}

func BenchmarkString(b *testing.B) {
	b.SetBytes(int64(len(ordinary)))
	for b.Loop() {
		String(ordinary)
	}
}
