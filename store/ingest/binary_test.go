package ingest

import (
	"bufio"
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func TestNPY(t *testing.T) {
	w := newWorkspace(t)
	want := []store.Sequence{seq("0", "", 1, "a1b1c1d1e1f1"), seq("1", "", 1, "g1h1i1j1k1l1")}
	for _, file := range []string{
		npyFile("<u2", false, "(2, 2, 3)", "a1b1c1d1e1f1g1h1i1j1k1l1"),
		npyFile(">u2", false, "(2L, 2L, 3L)", "1a1b1c1d1e1f1g1h1i1j1k1l"),
		npyFile("<u2", true, "(2, 2, 3)", "a1g1d1j1b1h1e1k1c1i1f1l1"),
	} {
		for _, contents := range []string{file, gzipped(t, file)} {
			ds := w.load(Options{}, w.write("a.npy", contents))
			require.Equal(t, store.Schema{Format: "tensor", DType: "uint16", Shape: []int{2, 3}}, ds.Schema())
			require.Equal(t, want, w.all(ds))
		}
		for _, contents := range []string{file[:len(file)-1], file + "x", file[:30]} {
			w.refuse(Options{}, w.write("a.npy", contents))
			w.refuse(Options{}, w.write("a.npy", gzipped(t, contents)))
		}
	}
	require.Equal(t, []store.Sequence{seq("0", "", 1, "x")}, w.read("a.npy", npyFile("|u1", false, "()", "x"), Options{}))
	for _, file := range []string{npyFile("|O", false, "(1,)", "x"), npyFile("<f8", false, "(9999999999, 9999999999)", ""), npyFile("|u1", false, "(9999999999, 0)", "")} {
		w.refuse(Options{}, w.write("a.npy", file))
	}
}

func TestKeysAndLabelsFromOtherFiles(t *testing.T) {
	w := newWorkspace(t)
	data := w.write("x.npy", npyFile("|u1", false, "(2,)", "ab"))
	for _, labels := range []string{
		npyFile("|i1", false, "(2, 1)", "\x03\xff"), npyFile("<f2", false, "(2,)", "\x00\x42\x00\xbc"),
		npyFile("<U2", false, "(2,)", "3\x00\x00\x00\x00\x00\x00\x00-\x00\x00\x001\x00\x00\x00"), "3\r\n-1\r\n",
	} {
		opts := Options{Labels: []string{w.write("y", labels)}, Keys: []string{w.write("k1", "p"), w.write("k2", "q")}}
		require.Equal(t, []store.Sequence{seq("p", "3", 1, "a"), seq("q", "-1", 1, "b")}, w.all(w.load(opts, data)))
	}
	for _, labels := range []string{"1\n", "1\n2\n3\n", npyFile("|u1", false, "(2, 2)", "abcd")} {
		bad := w.refuse(Options{Labels: []string{w.write("labels", labels)}}, data)
		require.ErrorContains(t, &bad, filepath.Join(w.dir, "labels"))
	}
}

func TestEveryFloat16SurvivesText(t *testing.T) {
	half := dtypeNamed("float16")
	for bits := range 1 << 16 {
		if value := []byte{byte(bits), byte(bits >> 8)}; !math.IsNaN(float(value)) {
			got, err := half.appendParsed(nil, half.appendValue(nil, value))
			require.NoError(t, err)
			require.Equal(t, value, got)
		}
	}
}

func TestTar(t *testing.T) {
	w := newWorkspace(t)
	one := tarFile(t, "./v1.0/a.seg.png", "\x00P", "./v1.0/._a.cls", "junk", "./v1.0/a.cls", "3\n", "./v1.0/a.json", `{"m":{"y":"cat"}}`)
	two := tarFile(t, "README", "", "b.seg.png", "Q", "b.json", `{"m":{"y":"dog"}}`)
	for _, inPlace := range []bool{false, true} {
		seqs := w.read("a.tar", one+two, Options{InPlace: inPlace})
		require.Equal(t, []string{"v1.0/a", "3", "b", ""}, []string{seqs[0].Key, seqs[0].Label, seqs[1].Key, seqs[1].Label})
		members, err := Members(nil, seqs[0].Data)
		require.NoError(t, err)
		require.Equal(t, []Member{{"cls", []byte("3\n")}, {"json", []byte(`{"m":{"y":"cat"}}`)}, {"seg.png", []byte("\x00P")}}, members)
		require.Equal(t, []store.Sequence{seq("v1.0/a", "cat", 1, "\x00P"), seq("b", "dog", 1, "Q")},
			w.read("a.tar", one+two, Options{InPlace: inPlace, Data: "seg.png", Label: "json.m.y"}))
	}
	bad := w.refuse(Options{Label: "cls"}, w.write("a.tar", one+two))
	require.Equal(t, []any{2, "cls"}, []any{bad.Record, bad.Field})
	for size := tarBlock; size <= len(one)-2*tarBlock; size += 128 {
		w.refuse(Options{}, w.write("cut.tar", one[:size]))
	}
	w.refuse(Options{}, w.write("apart.tar", tarFile(t, "a.x", "", "b.x", "", "a.y", "")))
}

func TestFolder(t *testing.T) {
	w := newWorkspace(t)
	for _, name := range []string{"dog/1.jpg", "cat/deep/1.jpg", "cat/.DS_Store", "cat/Thumbs.db", ".git/x", "README"} {
		w.write("pets/"+name, name)
	}
	root := filepath.Join(w.dir, "pets")
	require.Equal(t, []store.Sequence{seq("cat/deep/1.jpg", "cat", 1, "cat/deep/1.jpg"), seq("dog/1.jpg", "dog", 1, "dog/1.jpg")},
		w.all(w.load(Options{}, root)))
	w.refuse(Options{}, filepath.Join(root, "dog"))
	if os.Symlink(root, filepath.Join(root, "dog", "loop")) == nil {
		w.refuse(Options{}, root)
	}
}

func TestArrayOfAColumn(t *testing.T) {
	w := newWorkspace(t)
	for name, file := range map[string]struct{ contents, column string }{
		"a.npy":   {npyFile("|i1", true, "(2, 2)", "\x01\x03\xfe\x04"), ""},
		"a.csv":   {"x; n\na; 1\nb; -2\nc; 3\nd; 4\n", "N"},
		"a.jsonl": {"{\"n\":[1,-2]}\n{\"n\":3}\n{\"n\":[4]}", "n"},
	} {
		require.Equal(t, "1 -2 3 4", w.numbers(w.write(name, file.contents), ArrayOptions{Column: file.column}), name)
	}
}

// FuzzRead checks that any file gives records or is bad input, and that extents
// say where the records' bytes really are.
func FuzzRead(f *testing.F) {
	formats := []Format{"", Lines, JSONL, CSV, TSV, CTF, NPY, Tar}
	for i, seed := range []string{
		`{"key":"k","data":[[1,2]],"samplestore":{"format":"tensor","dtype":"int8","shape":[1,2]}}`, "a\r\n\nb",
		`{"a":"\u00e9","b":[1,{"a":2}]}`, "t\n\na;b\n1;\"x\n\"\n", "a\tb\n\"x\ty\n", "1 |a 1 |# c\r\n|b 2:1\n",
		npyFile(">i2", true, "(2, 2)", "abcdefgh"), tarFile(f, "k.a", "1", "k.json", "{}"),
	} {
		f.Add([]byte(seed), uint8(i), uint8(0))
		f.Add([]byte(seed), uint8(i), uint8(i))
	}
	source := bufio.NewReaderSize(nil, peekSize)
	f.Fuzz(func(t *testing.T, contents []byte, format, choice uint8) {
		choices := []Options{{}, {InPlace: true}, {Key: "a"}, {Label: "a", Data: "b"}, {NoHeader: true}, {InPlace: true, Label: "a"}, {Data: "a", DType: "int8"}}
		opts := choices[int(choice)%len(choices)]
		opts.Format = formats[int(format)%len(formats)]
		source.Reset(bytes.NewReader(contents))
		in := &input{Reader: source, interrupt: func() {}}
		defer in.close()
		r := &reader{ctx: context.Background(), opts: &opts, sink: &sinkFunc{each: func(schema store.Schema, rec *record) error {
			require.True(t, isJSON(AppendEnvelope(nil, schema, rec.Sequence)))
			for _, e := range rec.extents {
				if opts.InPlace {
					require.Equal(t, string(contents[e.Offset:][:e.Size]), string(rec.Data[e.At:][:e.Size]))
				}
			}
			return nil
		}}}
		if err := r.readInput(in); err != nil {
			require.ErrorIs(t, err, store.ErrInvalid)
		}
	})
}
