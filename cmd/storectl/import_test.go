package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportThenGetAndExport(t *testing.T) {
	db, table := storePath(t), tempFile(t, "a.csv", "Orders\n\nID;text\n007;=1+1\nnull;b\n")
	got := storectl.run(t, "import", db, "d", table, "--key", "id", "--label", "text", "--chunk-size", "1KiB")
	require.Equal(t, exitDone, got.status, got.stderr)
	require.Contains(t, got.stderr, "line 3")
	call{stdin: "text,id\nc,9\n"}.ok(t, "import", db, "d", "-", "--key", "id", "--append")

	require.Equal(t, `{"ID":"007","text":"=1+1"}`+"\n", storectl.ok(t, "get", db, "d", "007"))
	require.JSONEq(t, `{"key":"null","label":"b","samples":1,"data":{"ID":"null","text":"b"}}`, storectl.ok(t, "get", db, "d", "null", "--json"))
	require.Equal(t, "ID,text\n007,'=1+1\nnull,b\n9,c\n", storectl.ok(t, "export", db, "d", "--format", "csv"))

	shard := filepath.Join(t.TempDir(), "d.tar")
	storectl.ok(t, "export", db, "d", "--output", shard)
	added := jsonLine[struct{ Added, Classes int }](t, "import", db, "again", filepath.Join(filepath.Dir(shard), "*.tar"))
	require.Equal(t, struct{ Added, Classes int }{3, 2}, added)
	require.Equal(t, storectl.ok(t, "export", db, "d", "--json"), storectl.ok(t, "export", db, "again", "--json"))
}

func TestAFailedImportChangesNothing(t *testing.T) {
	db, good, bad := storePath(t), tempFile(t, "good.txt", "a\n"), tempFile(t, "bad.jsonl", "{\"id\":1}\n{\"name\":2}\n")
	message := storectl.fails(t, exitBadInput, "import", db, "d", bad, "--key", "id")
	require.Contains(t, message, bad+`, line 2, field "id"`)
	require.Contains(t, message, `"name"`)
	require.NoFileExists(t, db)

	storectl.ok(t, "import", db, "d", good)
	before := storectl.ok(t, "ls", db)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	call{ctx: interrupted}.fails(t, exitInterrupted, "import", db, "e", good)
	storectl.fails(t, exitBadInput, "import", db, "d", good)
	storectl.fails(t, exitBadInput, "import", db, "d", bad, "--append")
	storectl.fails(t, exitNotFound, "import", db, "e", good, "--append")
	for _, flag := range []string{"--format=xml", "--chunk-size=0", "--separator=ab", "--dtype=int", "--encoding=x", "--skip-ids"} {
		storectl.fails(t, exitBadInput, "import", db, "e", good, flag)
	}
	require.Equal(t, before, storectl.ok(t, "ls", db))
}

func TestExportNeverHarmsAFile(t *testing.T) {
	db, source, old := storePath(t), tempFile(t, "a.txt", "a\n"), tempFile(t, "old.npy", "old")
	storectl.ok(t, "import", db, "d", source, "--in-place")
	for _, target := range []string{db, source, old} {
		storectl.fails(t, exitBadInput, "export", db, "d", "--output", target)
	}
	contents, err := os.ReadFile(old)
	require.NoError(t, err)
	require.Equal(t, "old", string(contents))
	entries, err := os.ReadDir(filepath.Dir(old))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	call{terminal: true}.fails(t, exitBadInput, "export", db, "d", "--format", "tar")
	require.Contains(t, storectl.fails(t, exitBadInput, "export", db, "d", "--output", old+".tar", "--labels", old+".tar"), "of their own")
	require.Equal(t, "a\n", storectl.ok(t, "export", db, "d"))
}

func TestInPlaceAndRelink(t *testing.T) {
	const text = `{"n":1}` + "\n" + `{"n":2}` + "\n" + `{"n":3}` + "\n"
	db, source, labels := storePath(t), tempFile(t, "a.txt", text), tempFile(t, "y.txt", "a\nb\na\n")
	storectl.ok(t, "import", db, "d", source, "--in-place", "--labels", labels, "--samples", "n")
	storectl.ok(t, "import", db, "copy", source, "--labels", labels, "--samples", "n")
	for _, order := range [][]string{
		{"--batch=2"}, {"--batch=2", "--order=sequential"}, {"--batch=2", "--order=window"},
		{"--batch=2", "--order=weighted"}, {"--order=pk", "--p=2", "--k=1"}, {"--max-samples=3"},
	} {
		sample := func(name string) string {
			return storectl.ok(t, append([]string{"sample", db, name, "--json"}, order...)...)
		}
		require.Equal(t, sample("copy"), sample("d"))
	}
	require.NoError(t, os.Remove(source))
	require.Contains(t, storectl.fails(t, exitDamaged, "get", db, "d", "1"), source)
	storectl.fails(t, exitDamaged, "relink", db, "d", tempFile(t, "b.txt", strings.ToUpper(text)))
	storectl.ok(t, "relink", db, "d", tempFile(t, "b.txt", text))
	require.Equal(t, `{"n":2}`+"\n", storectl.ok(t, "get", db, "d", "1"))
}

func TestImportWithClassesFrom(t *testing.T) {
	db, some := storePath(t), tempFile(t, "some.csv", "text,class\nc,7\n")
	storectl.ok(t, "import", db, "all", tempFile(t, "all.csv", "text,class\na,3\nb,7\n"), "--label", "class")
	storectl.ok(t, "import", db, "bare", some)
	require.Equal(t, 2, jsonLine[struct{ Classes int }](t, "import", db, "some", some, "--label", "class", "--classes-from", "all").Classes)

	other := tempFile(t, "other.csv", "text,class\nd,7\ne,8\n")
	require.Contains(t, storectl.fails(t, exitBadInput, "import", db, "x", other, "--label", "class", "--classes-from", "all"), other+", line 3")
	require.Contains(t, storectl.run(t, "import", db, "x", some, "--classes-from", "bare").stderr, "no labels")
	require.Contains(t, storectl.run(t, "import", db, "x", some, "--classes-from", "typo").stderr, `no dataset "typo"`)
}
