package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	links       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headings    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func prose(t *testing.T, path string) string { return fences.ReplaceAllString(read(t, path), "") }

// anchors returns the names that GitHub gives a page's headings.
func anchors(t *testing.T, path string) (names []string) {
	for _, heading := range headings.FindAllStringSubmatch(prose(t, path), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinks(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range links.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, "%s links to %s", page, link[1]) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, link[1])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	paths, err := filepath.Glob("*.md")
	require.NoError(t, err)
	readme := prose(t, "../README.md")
	for _, path := range paths {
		assert.True(t, strings.Contains(readme, "(docs/"+path+") |"), "the README's table lacks %s", path)
	}
}
