package sandbox

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
)

// maxSeed bounds the copy with which a project's cache begins, where there are no mounts.
const maxSeed = 256 << 20

// cache is one tool's.
type cache struct {
	// tool gets its folders even if they do not exist yet; "" for those that only count if they do.
	tool string
	dirs []string
	// variable tells the tool of another place for home, which is or holds the folders.
	variable, home string
}

func (p *planner) caches() []cache {
	xdg := p.dirOf("XDG_CACHE_HOME", p.inHome(".cache"))
	each := func(tool, variable, home, names string) cache {
		c := cache{tool: tool, variable: variable, home: home}
		for name := range strings.FieldsSeq(names) {
			c.dirs = append(c.dirs, below(home, name))
		}
		return c
	}
	inXDG := func(tool, names string) cache { return each(tool, "XDG_CACHE_HOME", xdg, names) }
	whole := func(tool, variable, dir string) cache { return cache{tool, []string{dir}, variable, dir} }
	return []cache{
		whole("go", "GOCACHE", p.goSetting("GOCACHE", below(xdg, "go-build"))),
		whole("go", "GOMODCACHE", p.goSetting("GOMODCACHE", below(p.goPath(), "pkg/mod"))),
		whole("npm", "npm_config_cache", p.npmPath("cache", p.inHome(".npm"))),
		whole("pip", "PIP_CACHE_DIR", p.dirOf("PIP_CACHE_DIR", below(xdg, "pip"))),
		whole("uv", "UV_CACHE_DIR", p.dirOf("UV_CACHE_DIR", below(xdg, "uv"))),
		whole("bun", "BUN_INSTALL_CACHE_DIR", p.inHome(".bun/install/cache")),
		whole("mvn", mavenOptions, p.inHome(".m2/repository")),
		whole("", "npm_config_store_dir", p.npmPath("store-dir", "")),
		each("pnpm", "PNPM_HOME", below(p.dataDir(), "pnpm"), "store"),
		each("cargo", "CARGO_HOME", p.cargoDir(), "registry git"),
		each("gradle", "GRADLE_USER_HOME", p.inHome(".gradle"), "caches wrapper daemon native"),
		inXDG("pnpm", "pnpm"), inXDG("yarn", "yarn"), inXDG("npm", "node-gyp"),
		inXDG("", "golangci-lint gopls staticcheck ccache deno node/corepack"),
	}
}

// mavenOptions is the one variable that takes a folder as a part of an option.
const mavenOptions = "MAVEN_OPTS"

func (p *planner) goPath() string {
	if list := filepath.SplitList(p.goSetting("GOPATH", "")); len(list) > 0 {
		return list[0]
	}
	return p.inHome("go")
}

// npmPath returns a folder that npm's variables or the user's .npmrc name.
func (p *planner) npmPath(key, fallback string) string {
	for line := range strings.Lines(p.trustedText(p.npmrc())) {
		if name, value, _ := strings.Cut(line, "="); strings.TrimSpace(name) == key {
			fallback = p.expand(p.req.Dir, strings.Trim(value, " \t\r\n\""))
		}
	}
	variable := "npm_config_" + strings.ReplaceAll(key, "-", "_")
	return p.dirOf(variable, p.dirOf(strings.ToUpper(variable), fallback))
}

// grantCaches gives the session each build cache as it is, and keeps what it writes there with the project.
func (p *planner) grantCaches() {
	if p.req.NoTools || !p.plan.Policy.ConfinesFiles() {
		return
	}
	for _, c := range p.caches() {
		for _, dir := range c.dirs {
			if p.resolve(dir).isDir() || (c.tool != "" && p.isInstalled(c.tool)) {
				p.grantCache(c, dir)
			}
		}
	}
	if p.isInstalled("go") { // it holds only what the checksum database has signed
		p.offer(landlock.Create, below(p.goPath(), "pkg/sumdb"))
	}
	p.offerAll(landlock.Write, p.cargoDir(), ".package-cache .package-cache-mutate") // empty files, for locking
	p.why = "a tool's download"
	xdg := p.dirOf("XDG_CACHE_HOME", p.inHome(".cache"))
	for name := range strings.FieldsSeq("ms-playwright puppeteer Cypress selenium electron prisma huggingface/hub torch chrome-for-testing mongodb-binaries") {
		p.grantDownloads(below(xdg, name))
	}
	for name := range strings.FieldsSeq("PLAYWRIGHT_BROWSERS_PATH PUPPETEER_CACHE_DIR CYPRESS_CACHE_FOLDER") {
		p.grantDownloads(p.getenv(name))
	}
}

func (p *planner) grantDownloads(dir string) {
	if !p.plan.Policy.HasMounts() {
		p.offer(landlock.Read, dir)
	} else if filepath.IsAbs(dir) && p.resolve(dir).isDir() {
		p.grantCache(cache{}, dir)
	}
}

func (p *planner) grantCache(c cache, dir string) {
	policy := &p.plan.Policy
	at := p.resolve(dir)
	if p.writable(at.path) || !p.isHarmless(landlock.Create, dir) {
		return
	}
	policy.Caches = append(policy.Caches, at.path)
	if policy.HasMounts() {
		p.add(landlock.Create, at)
		return
	}
	p.plan.cacheVariables[c.variable] = p.resolve(c.home).path
	policy.CacheHomes = append(policy.CacheHomes, p.resolve(c.home).path)
	p.offer(landlock.Read, dir)
}

// privateCaches returns the folder that, without mounts, has each cache under its whole path.
func (p Policy) privateCaches() string {
	if p.Project == "" {
		return filepath.Join(p.View.Temp, "caches")
	}
	return p.Project.path("copied-caches")
}

// pointAtCaches returns env with the variables that lead to the project's own caches.
func (p Plan) pointAtCaches(env []string) []string {
	for _, name := range slices.Sorted(maps.Keys(p.cacheVariables)) {
		value := p.Policy.privateCaches() + p.cacheVariables[name]
		if name == mavenOptions {
			value = strings.TrimSpace(environ.Get(env, name) + " -Dmaven.repo.local=" + value)
		}
		env = environ.With(env, name+"="+value)
	}
	return env
}

// seedCaches begins each cache that the project lacks as a copy of the user's, and links in the settings beside it.
func (p Policy) seedCaches(scratch string) error {
	base := p.privateCaches()
	if err := os.MkdirAll(base, 0o700); err != nil {
		return err
	}
	// An earlier session may have left links in there, and a Root follows none that leads out.
	root, err := os.OpenRoot(base)
	if err != nil {
		return err
	}
	defer root.Close()
	for i, dir := range p.Caches {
		if _, err := root.Lstat(dir[1:]); err == nil || root.MkdirAll(filepath.Dir(dir[1:]), 0o700) != nil {
			continue
		}
		// A tool does without what is not copied.
		seed := filepath.Base(scratch) + "-" + strconv.Itoa(i)
		if isSmall(dir) && os.CopyFS(filepath.Join(base, seed), os.DirFS(dir)) == nil {
			_ = root.Rename(seed, dir[1:])
		}
		_ = root.RemoveAll(seed)
		_ = root.Mkdir(dir[1:], 0o700)
	}
	for _, r := range p.Rules {
		if heldBy(p.CacheHomes, r.Path) != "" && heldBy(p.Caches, r.Path) == "" {
			_ = root.MkdirAll(filepath.Dir(r.Path[1:]), 0o700)
			_ = root.Symlink(r.Path, r.Path[1:])
		}
	}
	return nil
}

func isSmall(dir string) bool {
	var size int64
	return filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		const block = 4096
		if info, err := entry.Info(); err == nil {
			size += info.Size() + block
		}
		if size > maxSeed {
			return disk.ErrTooLarge
		}
		return nil
	}) == nil
}

// registries returns the URLs of the package registries that the user's tools are set to use.
func (p *planner) registries() (urls []string) {
	for _, r := range []struct {
		tools, variables string
		// settings are the user's files, and key the start of a setting in them that replaces the usual registries.
		settings []string
		key      string
		usual    string
	}{
		{"npm pnpm yarn bun", "npm_config_registry NPM_CONFIG_REGISTRY YARN_NPM_REGISTRY_SERVER", []string{p.npmrc(), p.inHome(".yarnrc"), p.inHome(".yarnrc.yml"), p.inHome(".bunfig.toml")},
			"registry", "registry.npmjs.org registry.yarnpkg.com"},
		{"pip pip3 uv poetry", "PIP_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX +PIP_EXTRA_INDEX_URL +UV_EXTRA_INDEX_URL",
			[]string{"/etc/pip.conf", p.inHome(".pip/pip.conf"), p.dirOf("PIP_CONFIG_FILE", below(p.configDir(), "pip/pip.conf")), below(p.configDir(), "uv/uv.toml")},
			"index-url", "pypi.org files.pythonhosted.org"},
		{"go", "GOPROXY", []string{p.dirOf("GOENV", below(p.configDir(), "go/env"))}, "GOPROXY", "proxy.golang.org sum.golang.org"},
		{"cargo", "", []string{below(p.cargoDir(), "config.toml")}, "replace-with", "index.crates.io static.crates.io"},
		{"gem", "", []string{p.inHome(".gemrc"), p.inHome(".bundle/config")}, ":sources", "rubygems.org index.rubygems.org"},
		{"mvn gradle", "", []string{p.inHome(".m2/settings.xml")}, "<mirrorOf", "repo.maven.apache.org repo1.maven.org plugins.gradle.org"},
		{"conda mamba micromamba", "", []string{p.inHome(".condarc")}, "channel_alias", "conda.anaconda.org repo.anaconda.com"},
	} {
		if !slices.ContainsFunc(strings.Fields(r.tools), p.isInstalled) {
			continue
		}
		isReplaced := false
		for name := range strings.FieldsSeq(r.variables) {
			name, onlyAdds := strings.CutPrefix(name, "+")
			urls = append(urls, urlsIn(p.getenv(name))...)
			isReplaced = isReplaced || (p.getenv(name) != "" && !onlyAdds)
		}
		for _, file := range r.settings {
			for line := range strings.Lines(p.trustedText(file)) {
				line = strings.TrimSpace(line)
				isReplaced = isReplaced || strings.HasPrefix(line, r.key)
				if namesRegistry().MatchString(line) {
					urls = append(urls, urlsIn(line)...)
				}
			}
		}
		for host := range strings.FieldsSeq(r.usual) {
			// Those of one tool belong together, also where the user names the first.
			first, _, _ := strings.Cut(r.usual, " ")
			if !isReplaced || slices.ContainsFunc(urls, func(url string) bool { return strings.HasPrefix(url+"/", "https://"+first+"/") }) {
				urls = append(urls, "https://"+host)
			}
		}
	}
	return urls
}

// namesRegistry matches a line that is no comment, and that names a registry and no proxy or schema.
var namesRegistry = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(- |https?:|(<|[\w@"][^=]*?)?(registry|index|url|GOPROXY|mirror|channel|source))`)
})

var urlPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`https?://[^\s"',|<>]+`) })

func urlsIn(text string) []string { return urlPattern().FindAllString(text, -1) }
