package serve

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAdviceIsRespeltAndQuotedTextIsNot(t *testing.T) {
	for message, want := range map[string]string{
		`a--key.csv: "x --key \" --data" is odd; give --key or --keys`: `a--key.csv: "x --key \" --data" is odd; give key= or keys=`,
		"give --no-header or --header-line 3":                          "give no_header=True or header_line=3",
		"--dtype float32 takes fractions":                              `dtype="float32" takes fractions`,
		"with Subset(ByRange(0, 50)) (--range 0:50)":                   "with subset(rows=range(50))",
		"as tar --sort=name leaves them":                               "as tar --sort=name leaves them",
	} {
		assert.Equal(t, want, inPython(message))
	}
}

// Python has no way to reach these files, which serve the command and Go alone.
var notForPython = []string{"array.go", "array_text.go", "export.go", "advice.go"}

func TestNoMessageThatPythonCanGetNamesAFlag(t *testing.T) {
	flag := regexp.MustCompile(`(^|[ (])--[a-z]`)
	verbs := regexp.MustCompile(`%(\[\d\])?d`)
	ofOtherPrograms := regexp.MustCompile(`tar --|^--xa?-s3$`)
	folders, err := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", ".").Output()
	require.NoError(t, err)
	checked := 0
	for folder := range strings.Lines(string(folders)) {
		folder = strings.TrimSpace(folder)
		files, err := fs.Glob(os.DirFS(folder), "*.go")
		require.NoError(t, err)
		for _, file := range files {
			if strings.HasSuffix(file, "_test.go") || slices.Contains(notForPython, file) {
				continue
			}
			for _, text := range stringsIn(t, filepath.Join(folder, file)) {
				if flag.MatchString(text) && !ofOtherPrograms.MatchString(text) {
					checked++
					assert.NotRegexp(t, flag, inPython(verbs.ReplaceAllString(text, "7")), file)
				}
			}
		}
	}
	require.Greater(t, checked, 20)
}

func stringsIn(t *testing.T, path string) (texts []string) {
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile(path, -1, len(source)), source, nil, 0)
	for {
		_, kind, literal := s.Scan()
		if kind == token.EOF {
			return texts
		}
		if text, err := strconv.Unquote(literal); kind == token.STRING && err == nil {
			texts = append(texts, text)
		}
	}
}
