package docs

// Each page's snippets run in an empty folder: first those for the shell, and then those in Go.
// What a page takes for granted is in testdata/, in a page of the same name that goes before it.
//
//   - An sh block must succeed.
//   - In a console block, each "$ " command must print the lines that follow it.
//   - A go block that is a whole program is run twice, as after a restart.
//   - The other go blocks of a page are joined into one function, with a check after each assignment to err.
//   - A comment after fmt.Println is a line that the Go code must print.

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	// python/tests runs the first three pages, and cmd/storectl's tests parse the examples of the last.
	testedElsewhere = []string{"python.md", "frameworks.md", "distributed.md", "commands.md"}
	// These commands install, test or time the project, which is the job of .ci/run.
	notRun = regexp.MustCompile(`(?m)^((GO\w+=\w+ )?go (test|install|mod|run -C bench)|pip install|\.ci/\w+)\b.*$`)
	// Times vary, and so does floating point between CPUs.
	varying = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|weights [0-9a-f]{16}`)
	printed = regexp.MustCompile(`fmt\.Println\(.*\) +// (.*)`)
)

// A sandbox is a folder, and an environment in which go and storectl use this checkout.
type sandbox struct {
	*testing.T
	root, dir string
	env       []string
}

func TestSnippets(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the snippets are for a Unix shell")
	}
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	tools := sandbox{T: t, root: root, dir: t.TempDir()}
	tools.run("go", "work", "init", root)
	flags := tools.run("go", "env", "GOFLAGS")
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags += " -race" // and so reuse what this test run has compiled
	}
	tools.env = []string{
		"GOWORK=" + filepath.Join(tools.dir, "go.work"),
		"GOFLAGS=" + flags + " -ldflags=-s",
		"GORACE=atexit_sleep_ms=0",
		"PATH=" + tools.dir + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
	tools.run("go", "build", filepath.Join(root, "cmd", "storectl"))

	for _, page := range pages(t) {
		name, folder := filepath.Base(page), filepath.Dir(page)
		if folder != ".." && folder != filepath.Join("..", "docs") || slices.Contains(testedElsewhere, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			blocks := blocksOf(t, page)
			if given := filepath.Join("testdata", name); slices.Contains(pages(t), filepath.Join("..", "docs", given)) {
				if strings.Contains(read(t, given), "SAMPLESTORE_DATA") && os.Getenv("SAMPLESTORE_DATA") == "" {
					t.Skip("SAMPLESTORE_DATA is not set")
				}
				blocks = append(blocksOf(t, given), blocks...)
			}
			sandbox{T: t, root: root, dir: t.TempDir(), env: tools.env}.runPage(blocks)
		})
	}
}

func (s sandbox) runPage(blocks []block) {
	require.NoError(s, os.Symlink(filepath.Join(s.root, "examples"), filepath.Join(s.dir, "examples")))
	local := strings.NewReplacer("s3://bucket", filepath.Join(s.dir, "bucket"), "go run ./", "go run "+s.root+"/")
	var fragments []block
	for _, b := range blocks {
		b.text = local.Replace(b.text)
		require.NotContains(s, b.text, "://", "%s:%d must not use the network", b.path, b.line)
		switch {
		case b.language == "sh":
			s.run("bash", "-euo", "pipefail", "-c", notRun.ReplaceAllString(b.text, ""))
		case b.language == "console":
			s.runSession(b)
		case b.language == "go" && strings.HasPrefix(b.text, "package main"):
			s.runProgram(b.text)
			s.runProgram(b.text)
		case b.language == "go":
			fragments = append(fragments, b)
		default:
			require.Contains(s, []string{"", "text", "json"}, b.language, "nothing runs %s:%d", b.path, b.line)
		}
	}
	if len(fragments) > 0 {
		s.runProgram(joinFragments(s.T, fragments))
	}
}

func (s sandbox) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), name, args...)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Environ(), s.env...)
	return cmd
}

func (s sandbox) run(name string, args ...string) string {
	out, err := s.command(name, args...).CombinedOutput()
	require.NoError(s, err, "%s %s\n%s", name, strings.Join(args, " "), out)
	return strings.TrimSpace(string(out))
}

func (s sandbox) runSession(b block) {
	for _, exchange := range strings.Split("\n"+b.text, "\n$ ")[1:] {
		command, want, _ := strings.Cut(exchange, "\n")
		got, err := s.command("bash", "-c", command).CombinedOutput()
		steady := func(text string) string { return varying.ReplaceAllString(strings.TrimSpace(text), "") }
		where := fmt.Sprintf("%s:%d: %s", b.path, b.line, command)
		require.Equal(s, steady(want), steady(string(got)), where)
		require.Equal(s, strings.HasPrefix(want, "storectl: "), err != nil, "%s: %v", where, err)
	}
}

func (s sandbox) runProgram(source string) {
	require.NoError(s, os.WriteFile(filepath.Join(s.dir, "main.go"), []byte(source), 0o600))
	lines := strings.Split(s.run("go", "run", "main.go"), "\n")
	for _, want := range printed.FindAllStringSubmatch(source, -1) {
		require.Contains(s, lines, want[1], want[0])
		lines = lines[slices.Index(lines, want[1])+1:]
	}
}
