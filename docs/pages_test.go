// Package docs tests the manual: its links, and its snippets.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A block is fenced code.
type block struct {
	language, text string
	path           string
	line           int // of its first line of code
}

var fences = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// pages lists the project's Markdown files. Since it reads every folder, a change
// to any source file also ends the cached result of a test that calls it.
func pages(t *testing.T) (paths []string) {
	require.NoError(t, filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != ".." && (entry.Name()[0] == '.' || entry.Name() == "venv" || path == filepath.Join("..", "dist")):
			return fs.SkipDir
		case filepath.Ext(path) == ".md":
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func blocksOf(t *testing.T, path string) (blocks []block) {
	text := read(t, path)
	for _, at := range fences.FindAllStringSubmatchIndex(text, -1) {
		blocks = append(blocks, block{text[at[2]:at[3]], text[at[4]:at[5]], path, 1 + strings.Count(text[:at[4]], "\n")})
	}
	return blocks
}
