package ingest

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func TestImportingAnExportGivesTheSameDataset(t *testing.T) {
	w := newWorkspace(t)
	jsonl := w.write("a.jsonl", `{"id":"../a.b","y":" p ","t":[1,2],"s":"x\ny","o":{"z":1}}`+"\n"+`{"id":"/é%/","y":null,"t":[],"s":"","o":NaN} `)
	w.write("folder/cat/1.png", "\x89PNG\x00")
	for _, ds := range []*store.Dataset{
		w.load(Options{}, w.write("a.txt", "one\n{}\n")),
		w.load(Options{Encoding: "bytes"}, w.write("a.txt", "\xff\n")),
		w.load(Options{Key: "id", Label: "y", Samples: "t"}, jsonl),
		w.load(Options{Key: "id", Data: "t"}, jsonl),
		w.load(Options{Key: "a"}, w.write("b.jsonl", `{"a":0}`+"\n"+`{"a":5}`)),
		w.load(Options{}, w.write("b.jsonl", `{"a":0}`)),
		w.load(Options{}, w.write("b.jsonl", "[1]\n[2]")),
		w.load(Options{Label: "y", Data: "s"}, jsonl),
		w.load(Options{Label: "y", Data: "o"}, jsonl),
		w.load(Options{Label: "b"}, w.write("a.csv", "a,b\n\"x\n\"\"y\",007\n,null\n")),
		w.load(Options{}, w.write("a.ctf", "4 |a 1\n4 |a 2\n")),
		w.load(Options{}, w.write("a.npy", npyFile("<f4", false, "(2, 1, 1)", "\x01\x00\xc0\x7f\xcd\xcc\xcc\x3d"))),
		w.load(Options{}, w.write("a.npy", npyFile("<c8", false, "(1,)", "\x00\x00\x00\x80\xcd\xcc\xcc\x3d"))),
		w.load(Options{}, w.write("a.npy", npyFile("|b1", false, "(1, 2)", "\x01\x00"))),
		w.load(Options{Label: "txt"}, w.write("a.tar", tarFile(t, "d/a.png", "\xff", "d/a.cls", "1", "d/a.txt", "hi"))),
		w.load(Options{}, path.Join(w.dir, "folder")),
	} {
		for _, opts := range []ExportOptions{{JSON: true}, {Format: Tar}} {
			exported := w.export(ds, opts)
			again := w.load(Options{}, w.write("exported", exported))
			require.Equal(t, w.all(ds), w.all(again), exported)
			require.Equal(t, ds.Schema(), again.Schema())
			for line := range strings.Lines(exported) {
				require.True(t, opts.Format == Tar || json.Valid([]byte(line)), line)
			}
		}
	}
}

func TestAnExportTakesTheFieldsOfTheFirstImport(t *testing.T) {
	w := newWorkspace(t)
	opts := Options{Key: "id", Label: "label"}
	for name, text := range map[string]string{"a.jsonl": `{"id":"k","label":"p","other":"q"}`, "a.csv": "ID,Label,other\nk,p,q\n"} {
		ds := w.load(opts, w.write(name, text))
		records := w.write("records.jsonl", w.export(ds, ExportOptions{Format: JSONL}))
		require.Equal(t, w.export(ds, ExportOptions{}), w.export(w.load(Options{}, records), ExportOptions{}))
		path := w.write("export.jsonl", w.export(ds, ExportOptions{JSON: true}))
		again := w.load(opts, path)
		require.Equal(t, w.all(ds), w.all(again))
		require.Equal(t, ds.Schema(), again.Schema())
		require.Equal(t, "q", w.all(w.load(Options{Label: "other"}, path))[0].Label)
		require.Equal(t, "q", string(w.all(w.load(Options{Data: "data.other"}, path))[0].Data))
	}
}

func TestExportKeepsRecordsAsTheyCame(t *testing.T) {
	w := newWorkspace(t)
	const jsonl = "{\"b\": 1.0,  \"a\": \"\\u00e9\"}\n{\"c\": [1], \"a\": null}\n"
	ds := w.load(Options{Label: "a"}, w.write("a.jsonl", jsonl))
	require.Equal(t, jsonl, w.export(ds, ExportOptions{}))
	require.Equal(t, jsonl, w.export(ds, ExportOptions{Format: JSONL}))
	require.Equal(t, "b,a,c\n1.0,é,\n,,[1]\n", w.export(ds, ExportOptions{Format: CSV}))

	ds = w.load(Options{}, w.write("a.csv", "=a;b\n007;-1.5\n\" +1+2\";@x\n"))
	require.Equal(t, "{\"=a\":\"007\",\"b\":\"-1.5\"}\n{\"=a\":\" +1+2\",\"b\":\"@x\"}\n", w.export(ds, ExportOptions{}))
	require.Equal(t, "'=a,b\n007,-1.5\n' +1+2,'@x\n", w.export(ds, ExportOptions{Format: CSV}))
	require.ErrorIs(t, Export(t.Context(), new(bytes.Buffer), ds, &ExportOptions{Format: NPY}), store.ErrInvalid)
}

func TestNPYExportWithKeysAndLabels(t *testing.T) {
	w := newWorkspace(t)
	ds := w.load(Options{Keys: []string{w.write("k", "007\né")}, Labels: []string{w.write("y", "-3\n4")}},
		w.write("a.npy", npyFile("<i2", false, "(2, 1, 2)", "a1b1c1d1")))
	var keys, labels bytes.Buffer
	array := w.export(ds, ExportOptions{Format: NPY, Keys: &keys, Labels: &labels})
	require.Contains(t, labels.String(), "'<i8'")
	again := w.load(Options{Keys: []string{w.write("k.npy", keys.String())}, Labels: []string{w.write("y.npy", labels.String())}},
		w.write("b.npy", array))
	require.Equal(t, w.all(ds), w.all(again))
	require.Equal(t, ds.Schema(), again.Schema())

	ragged := w.load(Options{DType: "uint8"}, w.write("a.txt", "1 2\n3\n"))
	require.ErrorIs(t, Export(t.Context(), new(bytes.Buffer), ragged, &ExportOptions{Format: NPY}), store.ErrInvalid)
}

func FuzzEscapeStem(f *testing.F) {
	for _, key := range []string{"a", "../a", "a.b/c.d", "/", "a.b/", "a.b//c", "C:\\x", "__MACOSX/a", "%41"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if key == "" || key != strings.ToValidUTF8(key, "") {
			return
		}
		stem := escapeStem(key)
		require.True(t, fs.ValidPath(stem), stem)
		require.NotContains(t, path.Base(stem), ".")
		back, err := url.PathUnescape(stem)
		require.NoError(t, err)
		require.Equal(t, key, back)
	})
}
