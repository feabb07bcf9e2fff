package docs

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/samplestore/samplestore/"

// importable lists what a fragment may use without saying so.
var importable = []string{
	"bytes", "encoding/binary", "errors", "math",
	module + "codec", module + "codec/intarray", module + "pool", module + "sampler",
	module + "store/ingest", module + "store/remote",
}

// joinFragments makes a program of testdata/prelude.go and the fragments, each in the scope of those before it.
func joinFragments(t *testing.T, fragments []block) string {
	var body strings.Builder
	for _, b := range fragments {
		fmt.Fprintf(&body, "{\n//line %s:%d\n%s", b.path, b.line, withChecks(t, b))
	}
	imports := ""
	for _, path := range importable {
		if regexp.MustCompile(`\b` + path[strings.LastIndex(path, "/")+1:] + `\.[A-Z]`).MatchString(body.String()) {
			imports += fmt.Sprintf("import %q\n", path)
		}
	}
	return strings.Replace(read(t, "testdata/prelude.go"), "package main\n", "package main\n"+imports, 1) +
		"func main() {\n" + body.String() + strings.Repeat("}", len(fragments)+1)
}

// withChecks follows each assignment to err by a check, and each new variable by a use.
func withChecks(t *testing.T, b block) string {
	source := fmt.Sprintf("package p; func _() {\n//line %s:%d\n%s}", b.path, b.line, b.text)
	start := len(source) - len(b.text) // positions count from 1, which makes up for the brace
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	require.NoError(t, err)

	inserts := map[int]string{}
	follow := func(at token.Pos, assigned ...ast.Expr) {
		for _, target := range assigned {
			if name, ok := target.(*ast.Ident); ok && name.Name == "err" {
				inserts[int(at)-start] += "; check(err);"
			} else if ok && name.Name != "_" {
				inserts[int(at)-start] += "; _ = " + name.Name + ";"
			}
		}
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.RangeStmt:
			follow(node.Body.Lbrace+1, node.Key, node.Value)
		case *ast.BlockStmt:
			for _, statement := range node.List {
				if assignment, ok := statement.(*ast.AssignStmt); ok {
					follow(assignment.End(), assignment.Lhs...)
				}
			}
		}
	}
	text := b.text
	for _, at := range slices.Backward(slices.Sorted(maps.Keys(inserts))) {
		text = text[:at] + inserts[at] + text[at:]
	}
	return text
}
